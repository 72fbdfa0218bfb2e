//! From a link in sysfs to the directory below `/sys/devices` that it leads to.

use crate::host::file_name::is_file_name;

/// The part of a link's target that lies below `/sys/devices`.
pub(crate) fn below_devices(target: &str) -> Option<&str> {
    let mut below_sys = target.strip_prefix("/sys/").unwrap_or(target);
    while let Some(rest) = below_sys.strip_prefix("../") {
        below_sys = rest;
    }
    let path = below_sys.strip_prefix("devices/")?;
    path.split(['/']).all(is_file_name).then_some(path)
}
