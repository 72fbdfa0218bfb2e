//! Opening one of libfabric's offers as far as an endpoint that could send. Nothing is closed, since
//! the process ends next.

use core::ffi::{c_int, c_void};
use core::ptr::null_mut;

pub type OpenFabric = unsafe extern "C" fn(*const c_void, *mut *mut Object, usize) -> c_int;
/// Makes an object that belongs to the first argument, from the attributes in the second.
type Open = unsafe extern "C" fn(*mut Object, *const c_void, *mut *mut Object, usize) -> c_int;

const SEND_AND_RECEIVE: u64 = 1 << 10 | 1 << 11;
const ENABLE: c_int = 6;
/// The places of these calls in the table of a fabric, and then of a domain.
const DOMAIN: usize = 1;
const ADDRESS_VECTOR: usize = 1;
const COMPLETION_QUEUE: usize = 2;
const ENDPOINT: usize = 3;

/// Most of libfabric's calls are inline functions in C, which go through these tables.
#[repr(C)]
pub struct Object {
    _class_and_context: [usize; 2],
    common: *const CommonCalls,
    own: *const Open,
}

#[repr(C)]
struct CommonCalls {
    _size_and_close: [usize; 2],
    bind: unsafe extern "C" fn(*mut Object, *mut Object, u64) -> c_int,
    control: unsafe extern "C" fn(*mut Object, c_int, usize) -> c_int,
}

/// # Safety
/// `offer` must be an `fi_info` of this libfabric's, and `fabric` its `fabric_attr`.
pub unsafe fn enable(
    open_fabric: OpenFabric,
    offer: *const c_void,
    fabric: *const c_void,
) -> Option<()> {
    // Zeros leave every choice to the provider.
    let mut defaults = [0u64; 16];
    let mut opened = null_mut();
    // SAFETY: each object is used only after the call that makes it has succeeded.
    unsafe {
        done(open_fabric(fabric, &raw mut opened, 0))?;
        let domain = open(opened, DOMAIN, offer)?;
        let addresses = open(domain, ADDRESS_VECTOR, defaults.as_mut_ptr().cast())?;
        let queue = open(domain, COMPLETION_QUEUE, defaults.as_mut_ptr().cast())?;
        let endpoint = open(domain, ENDPOINT, offer)?;
        let calls = &*(*endpoint).common;
        done((calls.bind)(endpoint, addresses, 0))?;
        done((calls.bind)(endpoint, queue, SEND_AND_RECEIVE))?;
        done((calls.control)(endpoint, ENABLE, 0))
    }
}

/// # Safety
/// `owner` must have a call at `place` that takes `attributes`.
unsafe fn open(owner: *mut Object, place: usize, attributes: *const c_void) -> Option<*mut Object> {
    let mut object = null_mut();
    // SAFETY: the caller vouches for it.
    done(unsafe { (*(*owner).own.add(place))(owner, attributes, &raw mut object, 0) })?;
    Some(object)
}

fn done(status: c_int) -> Option<()> {
    (status == 0).then_some(())
}
