//! HGX B200 and B300 manage their NVSwitches through a ConnectX-7, whose two or four functions look
//! like InfiniBand rails. Only their vital product data tells them apart.

use std::collections::BTreeSet;

use crate::host::{Device, Fact, Function, Host, Kind, Link, PciAddress};

const CONNECTX_7: u16 = 0x1021;

/// The functions that could be such. Reading that data is slow, so no other's is read.
pub(crate) fn candidates(host: &Host) -> Vec<&Function> {
    let could_be = |device: &&Device| {
        let function = &device.function;
        function.model() == Fact::Known(CONNECTX_7)
            && function.is(Kind::Pf)
            && device.has_link(Link::InfiniBand).is_true()
    };
    let all = Vec::from_iter(
        host.devices()
            .iter()
            .filter(could_be)
            .map(|device| &device.function),
    );
    let cards = all.chunk_by(|a, b| share_a_slot(a, b));
    cards
        .filter(|card| card.len() > 1)
        .flatten()
        .copied()
        .collect()
}

/// `None` if that cannot be told without root. Only some functions of the card may have the mark.
pub(crate) fn management_functions(host: &Host) -> Option<BTreeSet<PciAddress>> {
    let mut addresses = BTreeSet::new();
    for card in candidates(host).chunk_by(|a, b| share_a_slot(a, b)) {
        let marks = Vec::from_iter(card.iter().map(|function| function.has_nvswitch_mark()));
        if marks.contains(&Fact::Known(true)) {
            addresses.extend(card.iter().filter_map(|function| function.pci()));
        } else if marks.contains(&Fact::Unreadable) {
            return None;
        }
    }
    Some(addresses)
}

pub(crate) fn is_among(device: &Device, functions: &BTreeSet<PciAddress>) -> bool {
    let address = device.function.own_pci();
    address.is_some_and(|it| functions.contains(&it))
}

pub(crate) fn share_a_slot(a: &Function, b: &Function) -> bool {
    a.pci()
        .zip(b.pci())
        .is_some_and(|(a, b)| a.shares_slot_with(b))
}
