//! The interfaces that are stacked on a device's own: a bond, a VLAN, a bridge.

use crate::host::directory::Directory;
use crate::host::fact::Fact;

/// The interfaces above `interfaces`, at any height. `parent` is the path of their function.
pub(crate) fn read(sys: &Directory, parent: &str, interfaces: &[String]) -> Fact<Vec<String>> {
    let mut pending = Vec::new();
    for name in interfaces {
        pending.push(format!("devices/{parent}/net/{name}"));
    }

    let mut uppers = Vec::new();
    while let Some(directory) = pending.pop() {
        let entries = Fact::from_read(sys.list(&directory));
        if entries.is_unreadable() {
            return Fact::Unreadable;
        }
        for entry in entries.known().unwrap_or_default() {
            if let Some(name) = entry.strip_prefix("upper_")
                && !uppers.iter().any(|known| known == name)
            {
                pending.push(format!("devices/virtual/net/{name}"));
                uppers.push(name.to_owned());
            }
        }
    }
    uppers.sort_unstable();
    Fact::Known(uppers)
}
