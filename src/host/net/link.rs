//! A port's link layer.

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(crate) enum Link {
    #[serde(rename = "ib", alias = "infiniband")]
    InfiniBand,
    #[serde(rename = "ethernet", alias = "eth", alias = "roce")]
    Ethernet,
    #[serde(skip)]
    Unknown,
}

impl Link {
    pub(crate) fn from_sysfs(text: &str) -> Self {
        match text {
            "InfiniBand" => Self::InfiniBand,
            "Ethernet" => Self::Ethernet,
            _ => Self::Unknown,
        }
    }

    pub(crate) fn sysfs_name(self) -> &'static str {
        match self {
            Self::InfiniBand => "InfiniBand",
            Self::Ethernet => "Ethernet",
            Self::Unknown => "Unknown",
        }
    }

    /// As a selection writes it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::InfiniBand => "ib",
            Self::Ethernet => "ethernet",
            Self::Unknown => "unknown",
        }
    }
}
