//! A job's nodes, their ports, and the rails that those form.

use std::collections::{BTreeMap, BTreeSet};

use super::rails::{Seat, seats_of};
use crate::check::peers::wire::{Arrival, OwnFailure, PortFacts, Text};
use crate::host::natural_order;
use crate::input_limits;

/// Only a `Fabric` makes these, so each has its port there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PortId(u32);

pub(crate) struct Fabric {
    /// In the order of their names, in which neighbours are likely to share a switch.
    pub nodes: Vec<Node>,
    ports: Vec<Port>,
    /// The ports of each that can be tried, in the order of their nodes.
    pub rails: Vec<Vec<PortId>>,
    /// Whether the job has told NCCL never to cross them.
    pub keeps_to_rails: bool,
}

#[derive(Default)]
pub(crate) struct Node {
    /// Fit for a command line.
    pub name: String,
    pub ranks: Vec<usize>,
    pub ports: Vec<PortId>,
    pub gpus: BTreeSet<Text>,
    pub most_ports_of_a_task: usize,
    pub failures: BTreeSet<OwnFailure>,
    pub warnings: BTreeSet<Text>,
}

pub(crate) struct Port {
    pub node: usize,
    /// The first of the node's tasks that has it.
    pub rank: usize,
    pub place_in_rank: usize,
    pub facts: PortFacts,
    pub seat: Seat,
}

impl Fabric {
    pub(crate) fn of(arrivals: BTreeMap<usize, Arrival>) -> Self {
        let keeps_to_rails = arrivals.values().all(|it| it.keeps_to_rails);
        let mut tasks = Vec::from_iter(arrivals);
        tasks.sort_by(|(_, a), (_, b)| {
            (natural_order(a.node_name.as_str()), &a.machine)
                .cmp(&(natural_order(b.node_name.as_str()), &b.machine))
        });
        let mut fabric = Self {
            nodes: Vec::new(),
            ports: Vec::new(),
            rails: Vec::new(),
            keeps_to_rails,
        };
        for of_node in tasks
            .chunk_by_mut(|(_, a), (_, b)| (&a.node_name, &a.machine) == (&b.node_name, &b.machine))
        {
            fabric.add_node(of_node);
        }

        let facts_of = |node: &Node| {
            node.ports
                .iter()
                .map(|id| &fabric.port(*id).facts)
                .collect()
        };
        let seats = seats_of(&Vec::from_iter(fabric.nodes.iter().map(facts_of)));
        for ((port, seat), id) in fabric.ports.iter_mut().zip(seats).zip(0..) {
            port.seat = seat;
            fabric
                .rails
                .resize_with(fabric.rails.len().max(seat.rail + 1), Vec::new);
            if let Some(rail) = fabric
                .rails
                .get_mut(seat.rail)
                .filter(|_| port.facts.why_untried.is_none())
            {
                rail.push(PortId(id));
            }
        }
        fabric
    }

    #[expect(
        clippy::indexing_slicing,
        reason = "each id was made for a port of this fabric"
    )]
    pub(crate) fn port(&self, id: PortId) -> &Port {
        &self.ports[id.0 as usize]
    }

    pub(crate) fn ports(&self) -> impl Iterator<Item = (PortId, &Port)> {
        (0..).map(PortId).zip(&self.ports)
    }

    pub(crate) fn node_name(&self, id: PortId) -> &str {
        self.nodes.get(self.port(id).node).map_or("", |it| &it.name)
    }

    /// `gpu17 mlx5_3`
    pub(crate) fn label(&self, id: PortId) -> String {
        format!("{} {}", self.node_name(id), self.port(id).facts.name)
    }

    fn add_node(&mut self, tasks: &mut [(usize, Arrival)]) {
        let (mut node, mut ports) = (Node::default(), Vec::<Port>::new());
        for (rank, arrival) in tasks {
            node.name = as_host_name(arrival.node_name.as_str());
            node.ranks.push(*rank);
            node.gpus.extend(arrival.gpus.drain(..));
            node.failures.extend(arrival.failures.drain(..));
            node.warnings.extend(arrival.warnings.drain(..));
            node.most_ports_of_a_task = node.most_ports_of_a_task.max(arrival.ports.len());
            for (place_in_rank, facts) in std::mem::take(&mut arrival.ports).into_iter().enumerate()
            {
                if ports.len() < input_limits::RANK_PORTS
                    && !ports.iter().any(|it| it.facts.name == facts.name)
                {
                    ports.push(Port {
                        node: self.nodes.len(),
                        rank: *rank,
                        place_in_rank,
                        facts,
                        seat: Seat::default(),
                    });
                }
            }
        }
        // NCCL numbers the ports in this order.
        ports.sort_by(|a, b| a.facts.place.cmp(&b.facts.place));
        node.ports = (self.ports.len() as u32..)
            .map(PortId)
            .take(ports.len())
            .collect();
        self.ports.extend(ports);
        self.nodes.push(node);
    }
}

/// A peer's name ends up in `--exclude=`, which a person will paste into a shell.
fn as_host_name(name: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
    name.chars()
        .take(253)
        .map(|c| if is_plain(c) { c } else { '_' })
        .collect()
}
