//! A device's node GUID.

use std::fmt;
use std::str::FromStr;

use anyhow::Context;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Guid(pub u64);

impl Guid {
    /// Takes the forms of sysfs, of `ibstat` (`0x…`) and of `ibv_devices` (16 bare digits).
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let digits = match text.strip_prefix("0x") {
            Some(digits) => digits.to_owned(),
            None if text.len() == 16 => text.to_owned(),
            None if text.len() == 19 && text.split(':').all(|group| group.len() == 4) => {
                text.replace(':', "")
            }
            None => return None,
        };
        // The standard parser would take a sign.
        if digits.starts_with('+') {
            return None;
        }
        u64::from_str_radix(&digits, 16).ok().map(Self)
    }

    pub(crate) fn is_unset(self) -> bool {
        matches!(self.0, 0 | u64::MAX)
    }
}

impl FromStr for Guid {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        Self::parse(text).context("not a GUID such as 0c42:a103:0000:0210")
    }
}

impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [a, b, c, d] = [48, 32, 16, 0].map(|shift| (self.0 >> shift) & 0xffff);
        write!(f, "{a:04x}:{b:04x}:{c:04x}:{d:04x}")
    }
}
