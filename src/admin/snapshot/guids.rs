//! Made-up GUIDs and serial numbers, for a snapshot that is to be shared.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use crate::host::{Guid, Host};

const LOCALLY_ADMINISTERED: u64 = 0x0200_0000_0000_0000;
const GUID_DIGITS: usize = 16;

/// A serial number for each GUID of a host. The default replaces nothing.
#[derive(Default)]
pub(crate) struct GuidReplacements {
    guids: BTreeMap<Guid, Guid>,
    /// GPUs' UUIDs and chips' ids get their numbers as they turn up. `None` replaces none.
    texts: Option<RefCell<Vec<String>>>,
}

impl GuidReplacements {
    /// An unset GUID gets no replacement, because `doctor` must still find it.
    pub(crate) fn for_host(host: &Host) -> Self {
        let guids = host
            .devices()
            .iter()
            .filter_map(|device| device.guid().known());
        let guids: BTreeSet<_> = guids.filter(|guid| !guid.is_unset()).collect();
        let serial_numbers = (1..).map(|serial| Guid(LOCALLY_ADMINISTERED | serial << 16));
        Self {
            guids: guids.into_iter().zip(serial_numbers).collect(),
            texts: Some(RefCell::default()),
        }
    }

    pub(super) fn replaces_any(&self) -> bool {
        self.texts.is_some()
    }

    pub(super) fn of(&self, guid: Guid) -> Guid {
        self.guids.get(&guid).copied().unwrap_or(guid)
    }

    pub(super) fn of_chip_id(&self, id: &str) -> String {
        self.number_for(id)
            .map_or(id.to_owned(), |number| format!("{number:032x}"))
    }

    pub(super) fn of_uuid(&self, uuid: &str) -> String {
        match self.number_for(uuid) {
            Some(number) => format!("GPU-{number:08x}-0000-0000-0000-000000000000"),
            None => uuid.to_owned(),
        }
    }

    fn number_for(&self, text: &str) -> Option<usize> {
        let mut seen = self.texts.as_ref()?.borrow_mut();
        if !seen.iter().any(|known| known == text) {
            seen.push(text.to_owned());
        }
        Some(seen.iter().position(|known| known == text)? + 1)
    }

    /// udev can name a device after its GUID, as in `ibx0c42a10300000210`.
    pub(super) fn in_name(&self, name: &str) -> String {
        for start in 0..name.len() {
            if let Some(digits) = name.get(start..start + GUID_DIGITS)
                && let Some(replacement) =
                    Guid::parse(digits).and_then(|guid| self.guids.get(&guid))
            {
                return name.replace(digits, &format!("{:016x}", replacement.0));
            }
        }
        name.to_owned()
    }
}
