//! `libfabric [PROVIDER]`: what it offers for reliable, tagged messages, the best first. Then, whether
//! any offer of that provider gives an endpoint.

use core::ffi::{CStr, c_char, c_int};
use core::ptr::{from_ref, null, null_mut};

use crate::fabric_endpoint;
use crate::libc;
use crate::library::{Library, LoadersError};

type Version = unsafe extern "C" fn() -> u32;
type Duplicate = unsafe extern "C" fn(*const Info) -> *mut Info;
type GetInfo = unsafe extern "C" fn(
    u32,
    *const c_char,
    *const c_char,
    u64,
    *const Info,
    *mut *mut Info,
) -> c_int;

const API_1_9: u32 = 1 << 16 | 9;
const TAGGED: u64 = 1 << 3;
const RELIABLE_DATAGRAMS: c_int = 3;
/// A caller that accepts every demand is offered every provider. The two lowest bits are API 1.4's.
const ANY_MODE: u64 = !0;
const ANY_REGISTRATION: c_int = !3;

/// The start of `fi_info`. Releases add fields only at the end of each structure.
#[repr(C)]
struct Info {
    next: *mut Info,
    capabilities: u64,
    mode: u64,
    _before_endpoint: [u64; 8],
    endpoint_type: *mut c_int,
    domain: *mut Domain,
    fabric: *mut Fabric,
}

#[repr(C)]
struct Domain {
    _handle: usize,
    name: *const c_char,
    _before_registration: [c_int; 5],
    registration: c_int,
}

#[repr(C)]
struct Fabric {
    _handle_and_name: [usize; 2],
    provider: *const c_char,
}

pub fn ask(library: &Library, tried: Option<&CStr>) -> Result<(), LoadersError> {
    library.tell_path(c"fi_getinfo")?;
    // SAFETY: each type is the one that fabric.h declares for the function.
    let (version, duplicate, get_info) = unsafe {
        (
            library.function::<Version>(c"fi_version")?(),
            library.function::<Duplicate>(c"fi_dupinfo")?,
            library.function::<GetInfo>(c"fi_getinfo")?,
        )
    };
    libc::answer_number(c"major", version >> 16);
    libc::answer_number(c"minor", version & 0xffff);

    let mut first = null_mut();
    // SAFETY: a duplicate of null is an empty structure with all its parts.
    unsafe {
        let hints = duplicate(null()).as_mut().ok_or(c"there is no memory")?;
        hints.capabilities = TAGGED;
        hints.mode = ANY_MODE;
        *hints.endpoint_type = RELIABLE_DATAGRAMS;
        (*hints.domain).registration = ANY_REGISTRATION;
        if get_info(API_1_9, null(), null(), 0, hints, &raw mut first) != 0 {
            return Ok(());
        }
    }
    // SAFETY: the list is never freed, and each offer has all its parts.
    let offers =
        || core::iter::successors(unsafe { first.as_ref() }, |it| unsafe { it.next.as_ref() });
    // SAFETY: as above.
    let provider_of = |offer: &Info| unsafe { libc::text((*offer.fabric).provider) };
    for offer in offers() {
        // SAFETY: as above.
        let domain = unsafe { libc::text((*offer.domain).name) };
        libc::answer(&[c"offers", provider_of(offer), domain]);
    }

    let Some(tried) = tried else {
        return Ok(());
    };
    // SAFETY: this is the type that fabric.h declares.
    let open_fabric = unsafe { library.function(c"fi_fabric")? };
    // SAFETY: the offer is this library's.
    let enable = |offer: &Info| unsafe {
        fabric_endpoint::enable(open_fabric, from_ref(offer).cast(), offer.fabric.cast())
    };
    let works = offers()
        .filter(|offer| provider_of(offer) == tried)
        .any(|offer| enable(offer).is_some());
    libc::answer(&[c"endpoint", if works { c"yes" } else { c"no" }]);
    Ok(())
}
