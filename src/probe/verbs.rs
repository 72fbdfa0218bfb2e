//! A loaded libibverbs.

use core::ffi::{CStr, c_char, c_int, c_void};

use crate::abi::{
    Context, Handle, MemoryRegion, PortAttributes, QueuePair, QueuePairAttributes, QueuePairRequest,
};
use crate::libc::{self, DlInfo};

/// Each field is the function `ibv_` and its name.
pub struct Verbs {
    get_device_list: unsafe extern "C" fn(*mut c_int) -> *const Device,
    get_device_name: unsafe extern "C" fn(Handle) -> *const c_char,
    pub open_device: unsafe extern "C" fn(Handle) -> *mut Context,
    pub close_device: unsafe extern "C" fn(*mut Context) -> c_int,
    pub alloc_pd: unsafe extern "C" fn(*mut Context) -> Handle,
    pub reg_mr: unsafe extern "C" fn(Handle, *mut u64, usize, c_int) -> *mut MemoryRegion,
    pub query_port: unsafe extern "C" fn(*mut Context, u8, *mut PortAttributes) -> c_int,
    pub query_gid: unsafe extern "C" fn(*mut Context, u8, c_int, *mut [u64; 2]) -> c_int,
    pub create_cq: unsafe extern "C" fn(*mut Context, c_int, usize, usize, c_int) -> Handle,
    pub create_qp: unsafe extern "C" fn(Handle, *mut QueuePairRequest) -> *mut QueuePair,
    pub modify_qp: unsafe extern "C" fn(*mut QueuePair, *mut QueuePairAttributes, c_int) -> c_int,
    pub wc_status_str: unsafe extern "C" fn(u32) -> *const c_char,
}

/// An entry of the library's own list.
#[repr(transparent)]
pub struct Device(Handle);

impl Device {
    pub fn handle(&self) -> Handle {
        self.0
    }
}

impl Verbs {
    /// The error is the dynamic loader's.
    pub fn load(name: &CStr) -> Result<Self, &'static CStr> {
        // SAFETY: the name ends in NUL. Running the library's code is what this process is for.
        let library = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW) };
        if library.is_null() {
            return Err(loaders_error());
        }
        // SAFETY: each field has the type that libibverbs declares for the function.
        unsafe {
            Ok(Self {
                get_device_list: function(library, c"ibv_get_device_list")?,
                get_device_name: function(library, c"ibv_get_device_name")?,
                open_device: function(library, c"ibv_open_device")?,
                close_device: function(library, c"ibv_close_device")?,
                alloc_pd: function(library, c"ibv_alloc_pd")?,
                reg_mr: function(library, c"ibv_reg_mr")?,
                query_port: function(library, c"ibv_query_port")?,
                query_gid: function(library, c"ibv_query_gid")?,
                create_cq: function(library, c"ibv_create_cq")?,
                create_qp: function(library, c"ibv_create_qp")?,
                modify_qp: function(library, c"ibv_modify_qp")?,
                wc_status_str: function(library, c"ibv_wc_status_str")?,
            })
        }
    }

    /// The file that the loader has found.
    pub fn path(&self) -> &CStr {
        let mut info = DlInfo {
            file_name: core::ptr::null(),
            rest: [0; 3],
        };
        // SAFETY: `info` has the size that `dladdr` fills, and the name lives with the library.
        unsafe {
            libc::dladdr(self.get_device_list as *const c_void, &raw mut info);
            libc::text(info.file_name)
        }
    }

    pub fn devices(&self) -> &[Device] {
        let mut count = 0;
        // SAFETY: the library writes the length of the list that it returns.
        let list = unsafe { (self.get_device_list)(&raw mut count) };
        if list.is_null() {
            return &[];
        }
        // SAFETY: the list has that length, and is never freed.
        unsafe { core::slice::from_raw_parts(list, count as usize) }
    }

    pub fn name_of(&self, device: &Device) -> &CStr {
        // SAFETY: the device is from the library's list, and its name lives with it.
        unsafe { libc::text((self.get_device_name)(device.0)) }
    }
}

/// `None` unless the library has been loaded already.
pub fn has_function(library: &CStr, name: &CStr) -> Option<bool> {
    // SAFETY: the name ends in NUL, and with this flag no code is loaded.
    let library = unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD) };
    // SAFETY: the library is open, and the name ends in NUL.
    (!library.is_null()).then(|| !unsafe { libc::dlsym(library, name.as_ptr()) }.is_null())
}

/// `dlsym` gives a function's default version, where a plain reference might get that of ABI 1.0.
///
/// # Safety
/// `F` must be a pointer to a function of the right type.
unsafe fn function<F>(library: *mut c_void, name: &CStr) -> Result<F, &'static CStr> {
    // SAFETY: the library is open, and the name ends in NUL.
    let address = unsafe { libc::dlsym(library, name.as_ptr()) };
    if address.is_null() {
        return Err(loaders_error());
    }
    // SAFETY: the caller vouches for the type, and the address is not null.
    Ok(unsafe { core::mem::transmute_copy(&address) })
}

fn loaders_error() -> &'static CStr {
    // SAFETY: the text lasts until the loader is called again, and is printed before that.
    unsafe { libc::text(libc::dlerror()) }
}
