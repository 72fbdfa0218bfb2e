//! `resolve NAME`: a host's addresses, as the image's own C library finds them.

use core::ffi::{CStr, c_char, c_int};
use core::ptr::null;

use crate::libc;
use crate::library::{Library, LoadersError};

type Resolve =
    unsafe extern "C" fn(*const c_char, *const c_char, *const Entry, *mut *const Entry) -> c_int;
type Describe = unsafe extern "C" fn(usize, u32, *mut c_char, u32, usize, u32, c_int) -> c_int;

const AS_NUMBERS: c_int = 1;

/// C's `addrinfo`.
#[repr(C)]
struct Entry {
    _flags_to_protocol: [c_int; 4],
    length: u32,
    address: usize,
    _name: usize,
    next: *const Entry,
}

pub fn ask(library: &Library, name: &CStr) -> Result<(), LoadersError> {
    // SAFETY: these are the types that netdb.h declares. The list is never freed, and each text ends in NUL.
    unsafe {
        let (resolve, describe) = (
            library.function::<Resolve>(c"getaddrinfo")?,
            library.function::<Describe>(c"getnameinfo")?,
        );
        let mut next = null();
        if resolve(name.as_ptr(), null(), null(), &raw mut next) != 0 {
            return Ok(());
        }
        while let Some(entry) = next.as_ref() {
            let mut text = [0; 64];
            if describe(
                entry.address,
                entry.length,
                text.as_mut_ptr(),
                64,
                0,
                0,
                AS_NUMBERS,
            ) == 0
            {
                libc::answer(&[c"lists", libc::text(text.as_ptr())]);
            }
            next = entry.next;
        }
    }
    libc::answer(&[c"listed"]);
    Ok(())
}
