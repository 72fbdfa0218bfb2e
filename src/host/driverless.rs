//! RDMA cards to which no driver is bound. They have no device, so the indices after them shift.

use std::collections::HashSet;

use super::fact::Fact;
use super::inventory::Host;
use super::net::Link;
use super::pci::{Function, Kind, MELLANOX};

const AMAZON: u16 = 0x1d0f;
/// EFA's models differ in their last digit.
const EFA: u16 = 0xefa0;

impl Host {
    /// A function that is bound to another driver, such as vfio-pci, is so on purpose.
    pub(crate) fn cards_without_driver(&self) -> Vec<&Function> {
        let devices = self.devices().iter();
        let models_in_use: HashSet<_> = devices
            .filter_map(|device| model_of(&device.function))
            .collect();
        let mut cards = Vec::new();
        for function in self.pci_functions() {
            if function.driver() == Fact::Absent
                && let Some(model) = model_of(function)
                && (always_has_rdma(function, model) || models_in_use.contains(&model))
            {
                cards.push(function);
            }
        }
        cards
    }

    /// Without the VFs, which sites leave unbound on purpose.
    pub(crate) fn dead_cards(&self) -> Vec<&Function> {
        let mut cards = self.cards_without_driver();
        cards.retain(|card| !card.is(Kind::Vf));
        cards
    }

    /// The dead cards, and the physical functions that have a driver but no verbs device.
    pub(crate) fn cards_without_device(&self) -> impl Iterator<Item = &Function> {
        let without_verbs = self.without_verbs().iter().map(|it| &it.function);
        self.dead_cards()
            .into_iter()
            .chain(without_verbs.filter(|it| it.is(Kind::Pf)))
    }
}

/// The vendor, and the model or else 0.
fn model_of(function: &Function) -> Option<(u16, u16)> {
    let model = function.model().known().unwrap_or(0);
    Some((function.vendor().known()?, model))
}

/// Other vendors' Ethernet cards may or may not be used for RDMA.
fn always_has_rdma(function: &Function, (vendor, model): (u16, u16)) -> bool {
    match function.link_by_class() {
        Fact::Known(Link::InfiniBand) => true,
        Fact::Known(Link::Ethernet) if vendor == MELLANOX => true,
        _ => vendor == AMAZON && model & 0xfff0 == EFA,
    }
}
