//! A library that has been loaded.

use core::ffi::{CStr, c_char, c_int, c_void};

use crate::libc::{self, DlInfo};

/// It lasts until the loader is called again.
pub type LoadersError = &'static CStr;

pub struct Library(*mut c_void);

impl Library {
    pub fn load(name: &CStr) -> Result<Self, LoadersError> {
        // SAFETY: the name ends in NUL. Running the library's code is what this process is for.
        found(unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW) }).map(Self)
    }

    pub fn if_loaded(name: &CStr) -> Option<Self> {
        // SAFETY: the name ends in NUL, and with this flag no code is loaded.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD) };
        found(handle).map(Self).ok()
    }

    /// It may be in a library that this one needs. `dlsym` gives a symbol's default version, where a
    /// plain reference might get the oldest.
    pub fn address_of(&self, symbol: &CStr) -> Result<*mut c_void, LoadersError> {
        // SAFETY: the library is open, and the name ends in NUL.
        found(unsafe { libc::dlsym(self.0, symbol.as_ptr()) })
    }

    /// # Safety
    /// `F` must be a pointer to a function of the right type.
    pub unsafe fn function<F>(&self, name: &CStr) -> Result<F, LoadersError> {
        let address = self.address_of(name)?;
        // SAFETY: the caller vouches for the type, and the address is not null.
        Ok(unsafe { core::mem::transmute_copy(&address) })
    }

    /// Answers with the file in which the loader has found `symbol`.
    pub fn tell_path(&self, symbol: &CStr) -> Result<(), LoadersError> {
        let address = self.address_of(symbol)?;
        let mut info = DlInfo::default();
        // SAFETY: `info` has the size that `dladdr` fills, and the name lives with the library.
        let path = unsafe {
            libc::dladdr(address, &raw mut info);
            libc::text(info.file_name)
        };
        libc::answer(&[c"loaded", path]);
        Ok(())
    }

    /// musl does not know these requests, and so tells nothing.
    pub fn tell_search_path(&self) {
        const LIST: c_int = 4;
        const SIZE: c_int = 5;
        let mut head = [0usize; 4];
        // SAFETY: both requests fill a `Dl_serinfo`: its size, a count, and then a name and flags for each
        // directory. The first request gives the size that the second needs.
        unsafe {
            if libc::dlinfo(self.0, SIZE, head.as_mut_ptr().cast()) != 0 {
                return;
            }
            let [bytes, count, ..] = head;
            let list = libc::list_of(bytes.div_ceil(8), |place| {
                head.get(place).copied().unwrap_or(0)
            });
            if libc::dlinfo(self.0, LIST, list.as_mut_ptr().cast()) == 0 {
                for name in list.iter().skip(2).step_by(2).take(count) {
                    libc::answer(&[c"searches", libc::text(*name as *const c_char)]);
                }
            }
        }
    }
}

fn found(address: *mut c_void) -> Result<*mut c_void, LoadersError> {
    if address.is_null() {
        // SAFETY: the text lasts until the loader is called again, and is printed before that.
        return Err(unsafe { libc::text(libc::dlerror()) });
    }
    Ok(address)
}
