//! Which vendors a variable selects among.

use crate::host::{Device, Function, MELLANOX};

/// The vendors among whose devices a selection chooses. Others' stay as the runtime gave them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scope {
    Mellanox,
    AllVendors,
}

impl Scope {
    /// The variable that asks with this scope.
    pub(crate) const fn variable(self) -> &'static str {
        match self {
            Self::Mellanox => "MELLANOX_VISIBLE_DEVICES",
            Self::AllVendors => "RDMA_VISIBLE_DEVICES",
        }
    }

    pub(crate) fn includes(self, device: &Device) -> bool {
        self == Self::AllVendors || device.is_mellanox()
    }

    /// For a card that has no driver to tell by.
    pub(crate) fn includes_card(self, card: &Function) -> bool {
        self == Self::AllVendors || card.vendor().known() == Some(MELLANOX)
    }
}
