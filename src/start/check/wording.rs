//! How the faults of several devices become one message.

use crate::phrase::first_few;

pub(crate) const DEVICES_SHOWN: usize = 4;

pub(crate) fn with_remedy(faults: &[String], remedy: &str) -> Option<String> {
    (!faults.is_empty()).then(|| format!("{}; {remedy}", first_few(faults, DEVICES_SHOWN)))
}
