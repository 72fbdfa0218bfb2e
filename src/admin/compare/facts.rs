//! What is compared of one node. What rightly differs is left out, and so is what a snapshot lacks.

use std::collections::BTreeSet;

use crate::start::host::{Device, Function, Host, Kind, Port, Reach, Status};
use crate::start::phrase::joined;

/// A card that has the fact `DEVICE` on some nodes of a group is missing on the others.
pub(super) const DEVICE: &str = "device";

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct NodeFact {
    /// A card's PCI address, a soft device's name, or nothing for the node itself.
    pub subject: String,
    pub what: &'static str,
    pub value: String,
}

/// Where each RDMA card and GPU is, with its vendor and model.
pub(super) fn hardware(host: &Host) -> BTreeSet<String> {
    let gpus = host.gpus().into_iter().map(|gpu| &gpu.function);
    let nics = host
        .devices()
        .iter()
        .map(|device| &device.function)
        .filter(|it| it.is(Kind::Pf));
    let place = |it: &Function| {
        format!(
            "{} {:?} {:?}",
            it.address(),
            it.vendor().known(),
            it.model().known()
        )
    };
    nics.chain(gpus)
        .chain(cards_without_device(host).map(|(card, _)| card))
        .map(place)
        .collect()
}

pub(super) fn facts(host: &Host) -> Vec<NodeFact> {
    let mut facts = Vec::new();
    let mut add = |subject: &str, what, value: Option<String>| {
        facts.extend(value.map(|value| NodeFact {
            subject: subject.to_owned(),
            what,
            value,
        }));
    };
    let software = host.software();
    add("", "kernel", software.kernel.clone());
    add(
        "",
        "GPUs",
        Some(host.gpus().len())
            .filter(|count| *count > 0 || software.is_vm.is_some())
            .map(|it| it.to_string()),
    );
    // A snapshot that says what kind of machine it is has its drivers too.
    if software.is_vm.is_some() {
        let nvidia = software.nvidia.as_ref().map(|it| {
            format!(
                "{} {}",
                it.version,
                if it.is_open { "open" } else { "proprietary" }
            )
        });
        let modules = joined(
            software
                .modules
                .iter()
                .map(|(name, version)| format!("{name} {version}")),
            ", ",
        );
        add(
            "",
            "NVIDIA's driver",
            Some(nvidia.unwrap_or("none".to_owned())),
        );
        add(
            "",
            "driver versions",
            Some(if modules.is_empty() {
                "the kernel's own".to_owned()
            } else {
                modules
            }),
        );
    }
    for (card, why) in cards_without_device(host) {
        add(card.address(), DEVICE, Some(why.to_owned()));
    }
    // A VF's facts change as pods take it, so only their number counts.
    let devices = host.devices_with_their_pfs();
    let mut vfs = vec![0_usize; devices.len()];
    for pf in devices.iter().filter_map(|(_, pf)| *pf) {
        if let Some(count) = vfs.get_mut(pf.index) {
            *count += 1;
        }
    }
    for (device, vfs) in host
        .devices()
        .iter()
        .zip(vfs)
        .filter(|(device, _)| device.function.carved_from().is_none())
    {
        let subject = if device.function.is_parentless() {
            device.name().unwrap_or_default()
        } else {
            device.function.address()
        };
        add(subject, "VFs", Some(vfs.to_string()));
        for (what, value) in facts_of(device, host) {
            add(subject, what, value);
        }
    }
    facts
}

fn cards_without_device(host: &Host) -> impl Iterator<Item = (&Function, &'static str)> {
    let without_verbs = host
        .without_verbs()
        .iter()
        .map(|it| &it.function)
        .filter(|it| it.is(Kind::Pf));
    let dead = host
        .dead_cards()
        .into_iter()
        .map(|card| (card, "without a driver"));
    dead.chain(without_verbs.map(|card| (card, "without a verbs device")))
}

fn facts_of(device: &Device, host: &Host) -> [(&'static str, Option<String>); 10] {
    let (details, ports) = (device.details(), device.ports().or_empty());
    // A port that is down makes up its rate. In switchdev mode, most ports come and go with VFs.
    let active = ports.iter().find(|port| port.is_in("active"));
    let states = match ports {
        [] => None,
        [_] | [_, _] => Some(joined(
            ports.iter().filter_map(|port| port.state().known()),
            ", ",
        )),
        _ => Some(if active.is_some() { "active" } else { "down" }.to_owned()),
    };
    let links = device
        .function
        .way_from_root()
        .into_iter()
        .skip(1)
        .step_by(2)
        .map(|path| host.function_at(path).link().known());
    let links = links
        .collect::<Option<Vec<_>>>()
        .filter(|links| !links.is_empty());
    [
        (DEVICE, Some(name_of(device))),
        (
            "status",
            Some(device.status())
                .filter(|it| *it != Status::Denied)
                .map(|it| it.name().to_owned()),
        ),
        ("state", states.filter(|it| !it.is_empty())),
        (
            "link layer",
            active
                .and_then(|port| port.link().known())
                .map(|it| it.name().to_owned()),
        ),
        (
            "rate",
            active
                .and_then(|port| port.gigabits().known())
                .map(|it| format!("{it} Gb/s")),
        ),
        ("firmware", details.firmware.clone()),
        ("PCIe link", links.map(|links| joined(links, " then "))),
        ("MTU", details.verbs_mtu().map(|it| it.to_string())),
        (
            "partition",
            details.pkey.filter(|_| active.is_some()).map(|first| {
                joined(
                    [first]
                        .iter()
                        .chain(&details.full_pkey)
                        .map(|it| format!("{it:#06x}")),
                    " and ",
                )
            }),
        ),
        (
            "GID index",
            active.filter(|port| port.is_roce()).and_then(gid_index),
        ),
    ]
}

/// A snapshot of version 1 has a GID without its index.
fn gid_index(port: &Port) -> Option<String> {
    match port.gid().known()? {
        gid if gid.reach == Reach::None => Some("none".to_owned()),
        gid => gid.index.map(|it| it.to_string()),
    }
}

/// udev can name a device after its GUID.
fn name_of(device: &Device) -> String {
    let name = device.name().unwrap_or("unreadable");
    match device
        .guid()
        .known()
        .map(|guid| guid.to_string().replace(':', ""))
    {
        Some(guid) => name.replace(&guid, "GUID"),
        None => name.to_owned(),
    }
}
