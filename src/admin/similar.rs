//! Which of a node's cards are of one kind. Storage and front-end NICs are often of the rails' model,
//! but tend to differ in their number of ports, or in having no GPU beside them.

use std::collections::BTreeMap;

use super::nvswitch::{is_among, management_functions, share_a_slot};
use crate::host::{Device, Host, Link, Port};
use crate::selection::Ruler;

pub(crate) struct Similar<'a> {
    /// In index order, so the functions of one card stand together.
    pub devices: Vec<&'a Device>,
    pub link: Option<Link>,
    /// Whether each shares a PCI switch with a GPU.
    pub has_gpu: bool,
}

/// All devices but those that manage NVSwitches, whether or not the topology file records them.
pub(crate) fn network_devices(host: &Host) -> Vec<&Device> {
    let marked = management_functions(host).unwrap_or_default();
    let devices = host.devices().iter();
    devices
        .filter(|it| !host.manages_nvswitches(it) && !is_among(it, &marked))
        .collect()
}

/// VFs and scalable functions are left out.
pub(crate) fn similar_cards<'a>(host: &Host, nics: &[&'a Device]) -> Vec<Similar<'a>> {
    let gpus = host.gpus();
    let rulers = Vec::from_iter(gpus.iter().map(|gpu| Ruler::new(host, &gpu.function, &[])));
    let mut own = nics.to_vec();
    own.retain(|device| device.function.carved_from().is_none());
    let mut kinds = BTreeMap::new();
    for card in cards_of(&own) {
        for &device in card {
            let (function, link) = (&device.function, link_of(device));
            let has_gpu = rulers.iter().any(|it| it.shares_switch_with(function));
            let model = (function.vendor().known(), function.model().known());
            let kind = (model, card.len(), link.map(Link::name), has_gpu);
            let similar = kinds.entry(kind).or_insert(Similar {
                devices: Vec::new(),
                link,
                has_gpu,
            });
            similar.devices.push(device);
        }
    }
    kinds.into_values().collect()
}

/// The functions of each card, for devices in index order.
pub(crate) fn cards_of<'s, 'a>(
    devices: &'s [&'a Device],
) -> impl Iterator<Item = &'s [&'a Device]> {
    devices.chunk_by(|a, b| share_a_slot(&a.function, &b.function))
}

/// Which of its card's functions it is, such as `1` for the second port.
pub(crate) fn function_number(device: &Device) -> Option<&str> {
    Some(device.function.address().rsplit_once('.')?.1)
}

/// A device that shows no port still has its PCI class.
pub(crate) fn link_of(device: &Device) -> Option<Link> {
    let of_port = device.ports().or_empty().first().map(Port::link);
    of_port
        .unwrap_or_else(|| device.function.link_by_class())
        .known()
}

pub(crate) fn active_among(devices: &[&Device]) -> usize {
    devices.iter().filter(|it| it.has_active_port()).count()
}

/// A port that is down makes up its rate.
pub(crate) fn active_gigabits(device: &Device) -> Option<f64> {
    let mut ports = device.ports().or_empty().iter();
    ports.find(|port| port.is_in("active"))?.gigabits().known()
}
