//! What an RDMA device says of itself and its ports.

use std::fmt;
use std::str::FromStr;

use anyhow::Context;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    InfiniBand,
    Ethernet,
    Unknown,
}

impl Link {
    pub fn from_sysfs(text: &str) -> Self {
        [Self::InfiniBand, Self::Ethernet]
            .into_iter()
            .find(|link| link.sysfs_name() == text)
            .unwrap_or(Self::Unknown)
    }

    pub fn sysfs_name(self) -> &'static str {
        match self {
            Self::InfiniBand => "InfiniBand",
            Self::Ethernet => "Ethernet",
            Self::Unknown => "Unknown",
        }
    }

    /// As a selection writes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::InfiniBand => "ib",
            Self::Ethernet => "ethernet",
            Self::Unknown => "unknown",
        }
    }
}

/// The best entry in a port's GID table. The addresses themselves are not kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gid {
    None,
    LinkLocal,
    Routable,
}

impl Gid {
    pub const ALL: [Self; 3] = [Self::None, Self::LinkLocal, Self::Routable];

    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::LinkLocal => "link-local",
            Self::Routable => "routable",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Port {
    pub number: u32,
    pub link: Option<Link>,
    /// `active`, `down`, `init` or `armed`.
    pub state: Option<String>,
    /// As sysfs has it: `400 Gb/sec (4X NDR)`.
    pub rate: Option<String>,
    pub sm_lid: Option<u32>,
    pub gid: Option<Gid>,
}

impl Port {
    pub fn gigabits(&self) -> Option<f64> {
        self.rate
            .as_ref()?
            .split(' ')
            .next()?
            .parse()
            .ok()
            .filter(|rate: &f64| rate.is_finite())
    }

    pub fn is_in(&self, state: &str) -> bool {
        self.state.as_deref() == Some(state)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Guid(pub u64);

impl Guid {
    /// Takes the forms of sysfs, of `ibstat` (`0x…`) and of `ibv_devices` (16 bare digits).
    pub fn parse(text: &str) -> Option<Self> {
        let digits = match text.strip_prefix("0x") {
            Some(digits) => digits.to_owned(),
            None if text.len() == 16 => text.to_owned(),
            None if text.len() == 19 && text.split(':').all(|group| group.len() == 4) => {
                text.replace(':', "")
            }
            None => return None,
        };
        u64::from_str_radix(&digits, 16)
            .ok()
            .filter(|_| !digits.starts_with('+'))
            .map(Self)
    }

    pub fn is_unset(self) -> bool {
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
