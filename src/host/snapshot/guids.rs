//! Made-up GUIDs, for a snapshot that is to be shared.

use std::collections::{BTreeMap, BTreeSet};

use crate::host::{Guid, Host};

const LOCALLY_ADMINISTERED: u64 = 0x0200_0000_0000_0000;
const GUID_DIGITS: usize = 16;

/// A serial number for each GUID of a host. The default replaces nothing.
#[derive(Default)]
pub struct GuidReplacements(BTreeMap<Guid, Guid>);

impl GuidReplacements {
    /// An unset GUID gets no replacement, because `doctor` must still find it.
    pub fn for_host(host: &Host) -> Self {
        let guids = host
            .devices()
            .iter()
            .filter_map(|device| device.guid().known());
        let guids: BTreeSet<_> = guids.filter(|guid| !guid.is_unset()).collect();
        let serial_numbers = (1..).map(|serial| Guid(LOCALLY_ADMINISTERED | serial << 16));
        Self(guids.into_iter().zip(serial_numbers).collect())
    }

    pub(super) fn of(&self, guid: Guid) -> Guid {
        self.0.get(&guid).copied().unwrap_or(guid)
    }

    /// udev can name a device after its GUID, as in `ibx0c42a10300000210`.
    pub(super) fn in_name(&self, name: &str) -> String {
        for start in 0..name.len() {
            if let Some(digits) = name.get(start..start + GUID_DIGITS)
                && let Some(replacement) = Guid::parse(digits).and_then(|guid| self.0.get(&guid))
            {
                return name.replace(digits, &format!("{:016x}", replacement.0));
            }
        }
        name.to_owned()
    }
}
