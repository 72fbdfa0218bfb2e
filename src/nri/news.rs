//! Warnings for a daemon, which meets the same fault many times a minute.

use std::collections::BTreeSet;

#[derive(Default)]
pub(crate) struct News(BTreeSet<String>);

impl News {
    /// Takes all that is wrong now, and logs what was not wrong last time.
    pub(crate) fn warn(&mut self, faults: impl IntoIterator<Item = String>) {
        let faults = BTreeSet::from_iter(faults);
        for fault in faults.difference(&self.0) {
            log::warn!("{fault}");
        }
        self.0 = faults;
    }
}
