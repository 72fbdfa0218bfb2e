//! Where NCCL's releases differ. RCCL has the number of the release that it was made from.

use std::fmt;
use std::ops::RangeInclusive;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Release(u32, u32);

/// What a copy is taken for if it does not say.
impl Default for Release {
    fn default() -> Self {
        Self(2, 30)
    }
}

impl Release {
    /// From `ncclGetVersion`, which has one digit more from 2.9.
    pub(super) fn of_code(code: u32) -> Self {
        match code {
            ..10_000 => Self(code / 1000, code % 1000 / 100),
            _ => Self(code / 10_000, code % 10_000 / 100),
        }
    }

    pub(super) fn finds_gid_index(self) -> bool {
        self >= Self(2, 21)
    }

    pub(super) fn reads_conf_file_variable(self) -> bool {
        self >= Self(2, 23)
    }

    /// Before, an empty `NCCL_NET_PLUGIN` counts as unset.
    pub(super) fn reads_plugin_list(self) -> bool {
        self >= Self(2, 27)
    }

    /// The versions of a plugin's table that it takes. The newest are still to come.
    pub(super) fn plugin_tables(self) -> RangeInclusive<u32> {
        match self {
            Self(2, ..=19) => 4..=7,
            Self(2, 20..=23) => 5..=8,
            Self(2, 24..=25) => 5..=9,
            Self(2, 26..=27) => 6..=10,
            Self(2, 28..=29) => 6..=11,
            _ => 6..=20,
        }
    }

    pub(super) fn needs_carrier(self) -> bool {
        self >= Self(2, 28)
    }

    /// Before, `~` is the home directory in the user database.
    pub(super) fn reads_home_variable(self) -> bool {
        self >= Self(2, 30)
    }

    pub(super) fn drops_carriage_returns(self) -> bool {
        self >= Self(2, 30)
    }

    /// Such a variable must be a decimal number with nothing after it, or else it is passed over.
    pub(super) fn is_strict_about(self, variable: &str) -> bool {
        let strict = [
            "NCCL_IB_GID_INDEX",
            "NCCL_IB_PKEY",
            "NCCL_IB_ROCE_VERSION_NUM",
        ];
        self >= Self(2, 32) && strict.contains(&variable)
    }

    pub(super) fn reads_ibverbs_variable(self) -> bool {
        self >= Self(2, 30)
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}
