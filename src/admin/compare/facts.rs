//! What is compared of one node. What rightly differs is left out, and so is what a snapshot lacks.

use std::collections::{BTreeMap, BTreeSet};

use crate::host::{Device, Function, Host, Kind, Port, Reach, Status};
use crate::phrase::joined;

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

/// Each is `None` where the snapshot does not tell.
type Facts = Vec<(&'static str, Option<String>)>;

pub(super) fn facts(host: &Host) -> Vec<NodeFact> {
    let mut subjects = vec![("", facts_of_node(host))];
    for (card, why) in cards_without_device(host) {
        subjects.push((card.address(), vec![(DEVICE, Some(why.to_owned()))]));
    }
    let mut vfs = BTreeMap::<usize, Vec<&Device>>::new();
    for (device, pf) in host.devices_with_their_pfs() {
        if let Some(pf) = pf {
            vfs.entry(pf.index).or_default().push(device);
        }
    }
    for device in host
        .devices()
        .iter()
        .filter(|device| device.function.carved_from().is_none())
    {
        let subject = if device.function.is_parentless() {
            device.name().unwrap_or_default()
        } else {
            device.function.address()
        };
        let vfs = vfs.remove(&device.index).unwrap_or_default();
        subjects.push((subject, vec![("VFs", Some(vfs.len().to_string()))]));
        subjects.push((subject, facts_of_card(device, host)));
        subjects.push((subject, facts_of_traffic(device)));
        // The VFs of a pool change as pods take them. A card's only VF is a rail, which is down while idle.
        if let [rail] = vfs[..]
            && rail.has_active_port()
        {
            subjects.push((rail.function.address(), facts_of_traffic(rail)));
        }
    }

    let mut known = Vec::new();
    for (subject, facts) in subjects {
        for (what, value) in facts {
            known.extend(value.map(|value| NodeFact {
                subject: subject.to_owned(),
                what,
                value,
            }));
        }
    }
    known
}

fn facts_of_node(host: &Host) -> Facts {
    let software = host.software();
    // A snapshot that says what kind of machine it is has its drivers and its GPUs too.
    let is_complete = software.is_vm.is_some();
    let gpus = host.gpus().len();
    let nvidia = match &software.nvidia {
        Some(it) => format!("{} {}", it.version, it.flavour()),
        None => "none".to_owned(),
    };
    let modules = if software.modules.is_empty() {
        "the kernel's own".to_owned()
    } else {
        joined(
            software
                .modules
                .iter()
                .map(|(name, version)| format!("{name} {version}")),
            ", ",
        )
    };
    let rdma_cm = if host.rdma_cm().is_some() {
        "there"
    } else {
        "missing"
    };
    vec![
        ("kernel", software.kernel.clone()),
        ("GPUs", (is_complete || gpus > 0).then(|| gpus.to_string())),
        ("NVIDIA's driver", is_complete.then_some(nvidia)),
        ("driver versions", is_complete.then_some(modules)),
        ("namespace mode", Some(host.namespace_mode().to_owned())),
        ("rdma_cm", Some(rdma_cm.to_owned())),
    ]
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

fn facts_of_card(device: &Device, host: &Host) -> Facts {
    let states = match device.ports().or_empty() {
        ports @ ([] | [_] | [_, _]) => {
            joined(ports.iter().filter_map(|port| port.state().known()), ", ")
        }
        // In switchdev mode, most ports come and go with VFs.
        _ if device.has_active_port() => "active".to_owned(),
        _ => "down".to_owned(),
    };
    let ends = device
        .function
        .way_from_root()
        .into_iter()
        .skip(1)
        .step_by(2);
    let links: Option<Vec<_>> = ends
        .map(|path| host.function_at(path).link().known())
        .collect();
    let status = device.status();
    vec![
        (DEVICE, Some(name_of(device))),
        (
            "model",
            device
                .function
                .model()
                .known()
                .map(|it| format!("{it:04x}")),
        ),
        (
            "status",
            (status != Status::Denied).then(|| status.name().to_owned()),
        ),
        ("state", Some(states).filter(|it| !it.is_empty())),
        ("firmware", device.details().firmware.clone()),
        (
            "PCIe link",
            links
                .filter(|it| !it.is_empty())
                .map(|links| joined(links, " then ")),
        ),
    ]
}

fn facts_of_traffic(device: &Device) -> Facts {
    let details = device.details();
    let mut facts = vec![("MTU", details.verbs_mtu().map(|it| it.to_string()))];
    // A port that is down makes up its rate.
    if let Some(port) = device
        .ports()
        .or_empty()
        .iter()
        .find(|port| port.is_in("active"))
    {
        let pkeys = details.pkey.iter().chain(&details.full_pkey);
        let pkeys = joined(pkeys.map(|it| format!("{it:#06x}")), " and ");
        facts.extend([
            (
                "link layer",
                port.link().known().map(|it| it.name().to_owned()),
            ),
            (
                "rate",
                port.gigabits().known().map(|it| format!("{it} Gb/s")),
            ),
            ("partition", details.pkey.map(|_| pkeys)),
            ("GID index", gid_index(port).filter(|_| port.is_roce())),
        ]);
    }
    facts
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
