//! The nodes' facts side by side.

use std::collections::{BTreeMap, BTreeSet};

use super::findings::{Blame, Failure, Findings, NAMES_SHOWN, gigabits, labels};
use super::layout::{Fabric, Node, PortId};
use super::usual::most_common;
use crate::check::peers::wire::PortFacts;
use crate::phrase::{counted, first_few};

/// One fact of a port as a message has it, if the port has such a fact.
pub(super) type Property = fn(&PortFacts) -> Option<String>;

/// Where two ports differ in one of these, that is why they do not reach each other.
pub(super) const DIVIDING: [Property; 4] = [
    |it| Some(format!("the link layer {}", it.link)),
    |it| Some(format!("a GID with {}", it.gid_kind.as_ref()?)),
    |it| Some(format!("the P_Key {:#06x}", it.partition?)),
    |it| Some(format!("the subnet manager at LID {}", it.manager?)),
];
const SLOWING: [Property; 2] = [
    |it| Some(format!("a link of {} Gb/s", gigabits(it.megabits?))),
    |it| Some(format!("an MTU of {}", it.mtu?)),
];

/// A node whose words have failed has offered no port, and is left out.
pub(super) fn count_ports(fabric: &Fabric, findings: &mut Findings) {
    let nodes = Vec::from_iter(
        fabric
            .nodes
            .iter()
            .enumerate()
            .filter(|(_, it)| it.failures.is_empty()),
    );
    let mut by_size = Vec::from_iter(nodes.iter().map(|(_, node)| *node));
    by_size.sort_by_key(|it| (it.ports.len(), it.gpus.len(), it.ranks.len()));
    // More than half have at least as many ports as this one.
    let Some(&usual) = by_size.get(by_size.len().saturating_sub(1) / 2) else {
        return;
    };
    let mut odd: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (index, node) in nodes
        .into_iter()
        .filter(|(_, it)| it.ports.len() != usual.ports.len())
    {
        if node.ports.len() < usual.ports.len() && !is_a_smaller_share(node, usual) {
            findings.failures.push(Failure {
                blame: Blame::Node,
                nodes: BTreeSet::from([index]),
                ports: Vec::new(),
                subject: node.name.clone(),
                cause: format!(
                    "it has {}, and most nodes have {}{}; run `rdma-hook doctor` there",
                    counted(node.ports.len(), "working port"),
                    usual.ports.len(),
                    missing_rails(node, usual, fabric)
                ),
            });
        } else {
            odd.entry(node.ports.len()).or_default().push(&node.name);
        }
    }
    for (count, names) in odd {
        let (names, count) = (
            first_few(names, NAMES_SHOWN),
            counted(count, "working port"),
        );
        findings.warnings.push(format!(
            "{names}: {count}, and others have {}",
            usual.ports.len()
        ));
    }
}

/// Whether the job has been given less of this node: fewer GPUs, or fewer tasks with ports of their own.
fn is_a_smaller_share(node: &Node, usual: &Node) -> bool {
    node.gpus.len() < usual.gpus.len()
        || (node.ranks.len() < usual.ranks.len()
            && node.most_ports_of_a_task >= usual.most_ports_of_a_task)
}

/// Empty unless that is certain.
fn missing_rails(node: &Node, usual: &Node, fabric: &Fabric) -> String {
    let rails_of =
        |node: &Node| BTreeSet::from_iter(node.ports.iter().map(|it| fabric.port(*it).seat.rail));
    match node.ports.iter().any(|it| fabric.port(*it).seat.is_guess) {
        true => String::new(),
        false => format!(
            " (it lacks rail {})",
            first_few(&rails_of(usual) - &rails_of(node), NAMES_SHOWN)
        ),
    }
}

/// For ports that carry traffic all the same.
pub(super) fn differences(rail: &[PortId], fabric: &Fabric) -> Vec<String> {
    let mut warnings = Vec::new();
    for property in DIVIDING.iter().chain(&SLOWING) {
        let values = Vec::from_iter(
            rail.iter()
                .filter_map(|port| Some((property(&fabric.port(*port).facts)?, *port))),
        );
        let Some((usual, _)) = most_common(values.iter().map(|(value, _)| value)) else {
            continue;
        };
        let mut odd: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (value, port) in values.iter().filter(|(value, _)| value != usual) {
            odd.entry(value).or_default().push(*port);
        }
        warnings.extend(odd.iter().map(|(value, ports)| {
            format!(
                "{}: {value}, and the rest of the rail has {usual}",
                labels(ports, fabric)
            )
        }));
    }
    warnings
}

/// NCCL pairs ports by their position, whatever they are.
pub(super) fn other_order(fabric: &Fabric) -> Option<String> {
    let is_odd = |node: &&Node| {
        !node
            .ports
            .iter()
            .map(|it| fabric.port(*it).seat.rail)
            .is_sorted()
    };
    let names = first_few(
        fabric.nodes.iter().filter(is_odd).map(|it| &it.name),
        NAMES_SHOWN,
    );
    (!names.is_empty()).then(|| {
        format!(
            "{names}: the rails are in another order than on most nodes, so NCCL will cross them"
        )
    })
}

pub(super) fn untried(fabric: &Fabric) -> Vec<String> {
    let mut by_reason: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (id, port) in fabric.ports() {
        if let Some(reason) = &port.facts.why_untried {
            by_reason.entry(reason).or_default().push(id);
        }
    }
    by_reason
        .iter()
        .map(|(reason, ports)| format!("{}: not tried, since {reason}", labels(ports, fabric)))
        .collect()
}
