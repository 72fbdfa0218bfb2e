//! Which of a node's devices are its compute rails, and why each other one is not.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use crate::admin::similar::{
    Similar, active_among, active_gigabits, cards_of, function_number, network_devices,
    similar_cards,
};
use crate::host::{Device, Host, Link};

pub(super) struct Rails<'a> {
    /// One of them may be down or slow, where its place shows that it is a rail.
    pub devices: Vec<&'a Device>,
    pub link: Option<Link>,
    /// That of most of those that are up.
    pub gigabits: Option<f64>,
    pub left_out: Vec<(&'a Device, String)>,
    /// Cards beside GPUs that are no rails only because none of their kind is up.
    pub down_beside_gpus: Vec<&'a Device>,
}

impl<'a> Rails<'a> {
    /// They are the cards of one kind that carry the most together. `None` if no port is up.
    pub(super) fn of(host: &'a Host) -> Option<Self> {
        let nics = network_devices(host);
        let is_up = |kind: &Similar| kind.devices.iter().any(|it| it.has_active_port());
        let (up, down): (Vec<_>, Vec<_>) = similar_cards(host, &nics).into_iter().partition(is_up);
        let kind = up.into_iter().max_by(by_capacity)?;
        let down_beside_gpus = down.into_iter().filter(|it| it.has_gpu && !kind.has_gpu);
        let mut rails = Self {
            devices: Vec::new(),
            link: kind.link,
            gigabits: usual_gigabits(&kind.devices),
            left_out: Vec::new(),
            down_beside_gpus: down_beside_gpus.flat_map(|it| it.devices).collect(),
        };

        let with_pfs = host.devices_with_their_pfs();
        let (nics, of_kind) = (indices(nics), indices(kind.devices.iter().copied()));
        let with_vfs = indices(with_pfs.iter().filter_map(|(_, pf)| *pf));
        for (device, pf) in with_pfs {
            let reason = if !nics.contains(&device.index) {
                Some("for managing NVSwitches".to_owned())
            } else if pf.is_some_and(|pf| is_switchdev(pf) && of_kind.contains(&pf.index)) {
                None
            } else if device.function.carved_from().is_some() {
                Some("VFs or scalable functions, which are for pods and VMs".to_owned())
            } else if !of_kind.contains(&device.index) {
                Some(why_not_of_the_kind(device, &kind, rails.gigabits))
            } else if is_switchdev(device) && with_vfs.contains(&device.index) {
                Some("in switchdev mode, where the VFs carry the traffic".to_owned())
            } else {
                why_not_in_service(device, &kind, rails.gigabits)
            };
            match reason {
                Some(reason) => rails.left_out.push((device, reason)),
                None => rails.devices.push(device),
            }
        }
        Some(rails)
    }
}

fn indices<'a>(devices: impl IntoIterator<Item = &'a Device>) -> BTreeSet<usize> {
    devices.into_iter().map(|device| device.index).collect()
}

fn by_capacity(a: &Similar, b: &Similar) -> Ordering {
    let active = |kind: &Similar| active_among(&kind.devices);
    let is_infiniband = |kind: &Similar| kind.link == Some(Link::InfiniBand) && active(kind) > 0;
    // Under Hyper-V, the Ethernet card is the front end, however fast it is.
    let is_azures = |kind: &Similar| {
        is_infiniband(kind) && kind.devices.iter().all(|it| it.function.is_on_vmbus())
    };
    let on_a_tie = |kind: &Similar| (kind.has_gpu, is_infiniband(kind), active(kind));
    (is_azures(a).cmp(&is_azures(b)))
        .then(capacity(a).total_cmp(&capacity(b)))
        .then(on_a_tie(a).cmp(&on_a_tie(b)))
}

/// A card's ports share its PCIe link, so only the fastest counts.
fn capacity(kind: &Similar) -> f64 {
    let of_card = |card: &[&Device]| {
        card.iter()
            .filter_map(|it| active_gigabits(it))
            .fold(0.0, f64::max)
    };
    cards_of(&kind.devices).map(of_card).sum()
}

/// The median, or the higher of two.
fn usual_gigabits(devices: &[&Device]) -> Option<f64> {
    let mut rates = Vec::from_iter(devices.iter().filter_map(|it| active_gigabits(it)));
    rates.sort_by(f64::total_cmp);
    rates.get(rates.len() / 2).copied()
}

/// Such a function shows a port for each representor.
fn is_switchdev(device: &Device) -> bool {
    device.ports().or_empty().len() > 2
}

fn why_not_of_the_kind(device: &Device, kind: &Similar, usual: Option<f64>) -> String {
    let otherwise = match kind.has_gpu {
        true => "of another kind than the rails, or beside no GPU",
        false => "of another kind than the rails, which carry more together",
    };
    shortcoming(device, usual).unwrap_or_else(|| otherwise.to_owned())
}

/// For a device of the rails' kind. Beside a GPU, one that is down or slow is a sick rail, unless
/// that port is unused on every card.
fn why_not_in_service(device: &Device, kind: &Similar, usual: Option<f64>) -> Option<String> {
    let mut same_ports = kind
        .devices
        .iter()
        .filter(|it| function_number(it) == function_number(device));
    let is_surely_a_rail = kind.has_gpu && same_ports.any(|it| it.has_active_port());
    shortcoming(device, usual).filter(|_| !is_surely_a_rail)
}

fn shortcoming(device: &Device, usual: Option<f64>) -> Option<String> {
    match active_gigabits(device) {
        _ if !device.is_usable() => Some(device.status().to_string()),
        _ if !device.has_active_port() => Some("down, as if without a cable".to_owned()),
        Some(own) if Some(own) < usual => Some(format!("slower, at {own} Gb/s")),
        _ => None,
    }
}
