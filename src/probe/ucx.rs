//! `ucx`: has UCX print its settings, and the transports that it would offer to tagged messages.

use core::ffi::{c_char, c_int, c_uint, c_void};
use core::ptr::{null, null_mut};

use crate::libc::{self, Stream};
use crate::library::{Library, LoadersError};

type Handle = *mut c_void;
/// UCX's status has one byte, and 0 is success.
type Status = i8;
type GetVersion = unsafe extern "C" fn(*mut c_uint, *mut c_uint, *mut c_uint);
type ReadConfig = unsafe extern "C" fn(*const c_char, *const c_char, *mut Handle) -> Status;
type PrintConfig = unsafe extern "C" fn(Handle, Stream, *const c_char, c_int);
type Init = unsafe extern "C" fn(c_uint, c_uint, *const Parameters, Handle, *mut Handle) -> Status;
type PrintInfo = unsafe extern "C" fn(Handle, Stream);

const FIELD_FEATURES: u64 = 1;
const FEATURE_TAG: u64 = 1;
const PRINT_VALUES: c_int = 1;

#[repr(C)]
struct Parameters {
    fields: u64,
    features: u64,
    _rest: [u64; 30],
}

pub fn ask(library: &Library) -> Result<(), LoadersError> {
    library.tell_path(c"ucp_init_version")?;
    // SAFETY: each type is the one that ucp.h declares for the function.
    let (get_version, read_config, print_config, init, print_info) = unsafe {
        (
            library.function::<GetVersion>(c"ucp_get_version")?,
            library.function::<ReadConfig>(c"ucp_config_read")?,
            library.function::<PrintConfig>(c"ucp_config_print")?,
            library.function::<Init>(c"ucp_init_version")?,
            library.function::<PrintInfo>(c"ucp_context_print_info")?,
        )
    };
    let (mut major, mut minor, mut patch) = (0, 0, 0);
    // SAFETY: it writes the three numbers.
    unsafe { get_version(&raw mut major, &raw mut minor, &raw mut patch) };
    libc::answer_number(c"major", major);
    libc::answer_number(c"minor", minor);

    // SAFETY: the mode ends in NUL.
    let output = unsafe { libc::fdopen(1, c"w".as_ptr()) };
    if output.is_null() {
        return Err(libc::error_text(libc::errno()));
    }
    let (mut config, mut context) = (null_mut(), null_mut());
    let parameters = Parameters {
        fields: FIELD_FEATURES,
        features: FEATURE_TAG,
        _rest: [0; 30],
    };
    // SAFETY: each handle is used only after the call that makes it has succeeded. UCX logs through
    // a stream of its own, so all streams are flushed before the next writer's turn.
    unsafe {
        if read_config(null(), null(), &raw mut config) == 0 {
            print_config(config, output, c"".as_ptr(), PRINT_VALUES);
            libc::fflush(null_mut());
            let status = init(
                major,
                minor,
                &raw const parameters,
                config,
                &raw mut context,
            );
            libc::fflush(null_mut());
            if status == 0 {
                print_info(context, output);
            }
        }
        libc::fflush(null_mut());
    }
    Ok(())
}
