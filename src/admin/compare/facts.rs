//! What is compared of one node. What rightly differs is left out, and so is what a snapshot lacks.

use std::collections::BTreeMap;

use super::cards::Card;
use crate::host::{Device, Gid, Host, Link, Port, Reach, Status, Topology};
use crate::phrase::joined;

/// A card that has the fact `DEVICE` on some nodes of a group is missing on the others.
pub(super) const DEVICE: &str = "device";

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct NodeFact {
    pub subject: Subject,
    pub what: String,
    pub value: String,
}

/// A number is a position among the node's cards.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Subject {
    Node,
    Card(usize),
    OnlyVfOf(usize),
}

impl Subject {
    /// `cards` are in the order of their addresses.
    pub(super) fn card_at(address: &str, cards: &[Card]) -> Self {
        Self::Card(cards.partition_point(|card| card.address.as_str() < address))
    }

    /// Nothing where the snapshot does not tell.
    pub(super) fn has(self, what: &str, value: Option<impl ToString>) -> Option<NodeFact> {
        Some(NodeFact {
            subject: self,
            what: what.to_owned(),
            value: value?.to_string(),
        })
    }
}

/// Each is `None` where the snapshot does not tell.
type Facts = Vec<(&'static str, Option<String>)>;

pub(super) fn facts(host: &Host, cards: &[Card]) -> Vec<NodeFact> {
    let mut subjects = vec![(Subject::Node, facts_of_node(host))];
    for card in host.cards_without_device() {
        let why = match card.driver().known() {
            Some(_) => "without a verbs device",
            None => "without a driver",
        };
        let subject = Subject::card_at(card.address(), cards);
        subjects.push((subject, vec![(DEVICE, Some(why.to_owned()))]));
    }
    let topology = host.own_topology().unwrap_or_default();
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
        let subject = Subject::card_at(device.steady_name(), cards);
        let vfs = vfs.remove(&device.index).unwrap_or_default();
        subjects.push((subject, facts_of_vfs(&vfs)));
        subjects.push((subject, facts_of_card(device, host)));
        subjects.push((subject, facts_of_topology(device, host, &topology)));
        subjects.push((subject, facts_of_traffic(device)));
        // The VFs of a pool change as pods take them. A card's only VF is a rail, which is down while idle.
        if let ([rail], Subject::Card(card)) = (&vfs[..], subject)
            && rail.has_active_port()
        {
            subjects.push((Subject::OnlyVfOf(card), facts_of_traffic(rail)));
        }
    }

    let mut known = Vec::new();
    for (subject, facts) in subjects {
        known.extend(
            facts
                .into_iter()
                .filter_map(|(what, value)| subject.has(what, value)),
        );
    }
    known
}

/// A snapshot that says what kind of machine it is has its drivers, its GPUs and its wiring too.
pub(super) fn is_complete(host: &Host) -> bool {
    host.software().is_vm.is_some()
}

fn facts_of_node(host: &Host) -> Facts {
    let software = host.software();
    let is_complete = is_complete(host);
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

fn facts_of_vfs(vfs: &[&Device]) -> Facts {
    let broken = vfs
        .iter()
        .filter(|it| matches!(it.status(), Status::Broken(_)));
    vec![
        ("VFs", Some(vfs.len().to_string())),
        ("broken VFs", Some(broken.count().to_string())),
    ]
}

/// A GPU is told by its line's position in the file, since its address may differ.
fn facts_of_topology(device: &Device, host: &Host, topology: &Topology) -> Facts {
    let lines = topology.pairs.0.values().enumerate();
    let gpus = lines.filter(|(_, partners)| partners.iter().any(|it| device.is_named_by(it)));
    let role = match joined(gpus.map(|(position, _)| position), " and ") {
        _ if host.manages_nvswitches(device) => "for NVSwitch management".to_owned(),
        gpus if gpus.is_empty() => "none".to_owned(),
        gpus => format!("for GPU {gpus}"),
    };
    vec![
        (
            "NUMA node",
            device.function.numa().known().map(|it| it.to_string()),
        ),
        (
            "entry in the topology file",
            is_complete(host).then_some(role),
        ),
    ]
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
        (
            "driver's ABI",
            device.details().abi.map(|it| it.to_string()),
        ),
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
            ("subnet manager", subnet_manager(port)),
            ("GID index", gid_index(port).filter(|_| port.is_roce())),
            (
                "GID",
                port.gid()
                    .known()
                    .filter(|_| port.is_roce())
                    .and_then(kind_of_gid),
            ),
        ]);
    }
    facts
}

fn subnet_manager(port: &Port) -> Option<String> {
    let lid = port.sm_lid().known()?;
    (port.link().known()? == Link::InfiniBand).then(|| format!("at LID {lid}"))
}

fn kind_of_gid(gid: Gid) -> Option<String> {
    let family = if gid.is_ipv4 { "IPv4" } else { "IPv6" };
    let unused = if gid.is_usable() {
        ""
    } else {
        " that no interface has"
    };
    Some(format!(
        "RoCE v{} with a {} {family} address{unused}",
        gid.roce_version?,
        gid.reach.name()
    ))
}

/// A snapshot of version 1 has a GID without its index.
fn gid_index(port: &Port) -> Option<String> {
    match port.gid().known()? {
        gid if gid.reach == Reach::None => Some("none".to_owned()),
        gid => gid.index.map(|it| it.to_string()),
    }
}

/// udev can name a device after its GUID, or after its PCI domain, which Hyper-V makes up for each VM.
fn name_of(device: &Device) -> String {
    let mut name = device.name().unwrap_or("unreadable").to_owned();
    if let Some(guid) = device.guid().known() {
        name = name.replace(&guid.to_string().replace(':', ""), "GUID");
    }
    if device.function.is_on_vmbus()
        && let Some((domain, _)) = device.function.address().split_once(':')
        && let Ok(domain) = u32::from_str_radix(domain, 16)
    {
        name = name.replace(&format!("P{domain}"), "PDOMAIN");
    }
    name
}
