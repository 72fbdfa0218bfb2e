//! `verbs [DEVICE TRIAL]...`: lists libibverbs's devices, and then tries each one that is named. A trial
//! is `open`, `register` or `write PORT GID_INDEX PKEY_INDEX`, and includes those before it.

use core::ffi::CStr;
use core::str::FromStr;

use crate::end::Path;
use crate::libc;
use crate::library::{Library, LoadersError};
use crate::loopback::{self, Trial};
use crate::verbs::Verbs;

pub fn ask<'a>(
    library: &Library,
    mut arguments: impl Iterator<Item = &'a CStr>,
) -> Result<(), LoadersError> {
    let verbs = Verbs::of(library)?;
    library.tell_path(c"ibv_get_device_list")?;
    let devices = verbs.devices();
    for device in devices {
        libc::answer(&[c"lists", verbs.name_of(device)]);
    }
    libc::answer(&[c"listed"]);
    tell_feature(c"dma-buf", library, c"ibv_reg_dmabuf_mr");
    if let Some(provider) = Library::if_loaded(c"libmlx5.so.1") {
        tell_feature(
            c"data-direct",
            &provider,
            c"mlx5dv_get_data_direct_sysfs_path",
        );
    }

    while let Some((name, trial)) = next_trial(&mut arguments) {
        let Some(device) = verbs.device_named(devices, name) else {
            continue;
        };
        match loopback::try_device(&verbs, device, trial) {
            Ok(()) => libc::answer(&[c"works", name]),
            Err(failure) => libc::answer(&[c"fails", name, failure.call, failure.reason]),
        }
    }
    Ok(())
}

fn tell_feature(feature: &CStr, library: &Library, function: &CStr) {
    let has_it = library.address_of(function).is_ok();
    libc::answer(&[feature, if has_it { c"yes" } else { c"no" }]);
}

fn next_trial<'a>(arguments: &mut impl Iterator<Item = &'a CStr>) -> Option<(&'a CStr, Trial)> {
    let name = arguments.next()?;
    let trial = match arguments.next()?.to_bytes() {
        b"open" => Trial::Open,
        b"register" => Trial::Register,
        _ => Trial::Write(Path {
            port: number(arguments.next()?)?,
            gid_index: number(arguments.next()?)?,
            pkey_index: number(arguments.next()?)?,
            ..Path::default()
        }),
    };
    Some((name, trial))
}

fn number<T: FromStr>(text: &CStr) -> Option<T> {
    text.to_str().ok()?.parse().ok()
}
