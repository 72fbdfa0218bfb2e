//! `nccl` and `nccl-plugin`: the little that NCCL and its plugins tell without a GPU.

use core::ffi::{CStr, c_char, c_int};

use crate::libc;
use crate::library::{Library, LoadersError};

type GetVersion = unsafe extern "C" fn(*mut u32) -> c_int;

pub fn ask(library: &Library) -> Result<(), LoadersError> {
    library.tell_path(c"ncclGetVersion")?;
    library.tell_search_path();
    let mut version = 0;
    // SAFETY: this is the type that nccl.h declares, and the function writes the one number.
    unsafe { library.function::<GetVersion>(c"ncclGetVersion")?(&raw mut version) };
    libc::answer_number(c"version", version);

    // SAFETY: the C library returns null, or a record whose strings last until the next such call.
    if let Some(account) = unsafe { libc::getpwuid(libc::getuid()).as_ref() } {
        // SAFETY: as above.
        libc::answer(&[c"home", unsafe { libc::text(account.home) }]);
    }
    Ok(())
}

/// Tells the name in the first of `tables` that the plugin has.
pub fn ask_plugin<'a>(
    library: &Library,
    mut tables: impl Iterator<Item = &'a CStr>,
) -> Result<(), LoadersError> {
    if let Some(table) = tables.find_map(|symbol| library.address_of(symbol).ok()) {
        // SAFETY: in every version of the table, the first field is the plugin's name.
        libc::answer(&[c"name", unsafe {
            libc::text(*table.cast::<*const c_char>())
        }]);
    }
    Ok(())
}
