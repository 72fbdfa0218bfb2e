//! The blame, over generated fabrics and faults. The seed is fixed, so a failure can be repeated.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::ops::Range;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{Blame, Fabric, Findings, Kind, Outcome, Symptom, Trial, investigate};
use crate::check::peers::wire::{Arrival, PortFacts};

#[derive(Clone, Debug)]
struct World {
    nodes: usize,
    rails: usize,
    are_rails_joined: bool,
    marks: Marks,
    /// Each seventh trial, counted from here, fails once for no reason.
    hiccups: Option<usize>,
    faults: Vec<Fault>,
}

/// What tells one rail from another.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Marks {
    /// Each node also has its names in an order of its own.
    Subnets,
    Places,
    /// As in a cloud, where each VM has PCI addresses of its own.
    Positions,
}

#[derive(Clone, Debug)]
enum Fault {
    OfNode {
        node: usize,
        rail: usize,
        kind: NodeFault,
    },
    /// The ports of these neighbours reach nothing, or with `is_island` each other alone.
    Switch {
        nodes: Range<usize>,
        rail: usize,
        is_island: bool,
    },
    /// Two nodes that lie far apart are cut off together.
    Uplink {
        nodes: [usize; 2],
        rail: usize,
    },
    Path {
        nodes: [usize; 2],
        rail: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum NodeFault {
    DeadCable,
    DeafPort,
    SmallMtu,
    DropsClass,
    CrossedWithNext,
    MissingPort,
    Slow,
    ChokesUnderLoad,
}

impl World {
    fn has(&self, node: usize, rail: usize, wanted: NodeFault) -> bool {
        let is_it = |fault: &Fault| matches!(*fault, Fault::OfNode { node: n, rail: r, kind } if (n, r, kind) == (node, rail, wanted));
        self.faults.iter().any(is_it)
    }

    fn fabric(&self) -> Fabric {
        let port = |node: usize, rail: usize| PortFacts {
            name: format!(
                "{} of {rail}",
                if self.marks == Marks::Subnets {
                    (node * 7 + rail) % self.rails
                } else {
                    0
                }
            )
            .into(),
            subnet: (self.marks == Marks::Subnets).then(|| format!("10.{rail}.0.0/16").into()),
            place: match self.marks {
                Marks::Subnets => None,
                Marks::Places => Some(format!("{rail}").into()),
                Marks::Positions => Some(format!("{node}:{rail}").into()),
            },
            class: Some("NCCL_IB_TC=106".into()),
            ..PortFacts::default()
        };
        let arrival = |node| {
            let rails =
                (0..self.rails).filter(|rail| !self.has(node, *rail, NodeFault::MissingPort));
            let mut ports = Vec::from_iter(rails.map(|rail| port(node, rail)));
            ports.sort_by(|a, b| a.name.cmp(&b.name));
            Arrival {
                node_name: format!("n{node}").into(),
                ports,
                ..Arrival::default()
            }
        };
        Fabric::of((0..self.nodes).map(|node| (node, arrival(node))).collect())
    }

    fn outcome(&self, trial: &Trial, fabric: &Fabric) -> Outcome {
        let ends = [trial.from, trial.to].map(|id| {
            let port = fabric.port(id);
            (
                port.node,
                port.facts
                    .name
                    .as_str()
                    .rsplit(' ')
                    .next()
                    .unwrap()
                    .parse()
                    .unwrap(),
            )
        });
        let either_has = |kind| ends.iter().any(|&(node, rail)| self.has(node, rail, kind));
        let switch_of = |(node, rail): (usize, usize)| match rail.checked_sub(1) {
            _ if self.has(node, rail, NodeFault::CrossedWithNext) => rail + 1,
            Some(before) if self.has(node, before, NodeFault::CrossedWithNext) => before,
            _ => rail,
        };
        let is_cut = |fault: &Fault| match fault {
            Fault::Switch {
                nodes,
                rail,
                is_island,
            } => {
                let [from, to] = ends.map(|(node, own)| own == *rail && nodes.contains(&node));
                (from || to) && !(from && to && *is_island)
            }
            Fault::Uplink { nodes, rail } => {
                let [from, to] = ends.map(|(node, own)| own == *rail && nodes.contains(&node));
                from != to
            }
            Fault::Path { nodes, rail } => ends
                .iter()
                .all(|(node, own)| own == rail && nodes.contains(node)),
            Fault::OfNode { .. } => false,
        };
        if either_has(NodeFault::DeadCable)
            || self.has(ends[1].0, ends[1].1, NodeFault::DeafPort)
            || (either_has(NodeFault::DropsClass) && trial.kind != Kind::Plain)
            || (either_has(NodeFault::ChokesUnderLoad) && trial.kind == Kind::Timed)
            || (switch_of(ends[0]) != switch_of(ends[1]) && !self.are_rails_joined)
            || self.faults.iter().any(is_cut)
        {
            Err(Symptom::NoAnswer)
        } else if either_has(NodeFault::SmallMtu) {
            Err(Symptom::OnlySmall)
        } else {
            Ok(if either_has(NodeFault::Slow) {
                90_000
            } else {
                390_000
            })
        }
    }

    fn findings(&self) -> Findings {
        let fabric = self.fabric();
        let mut hiccups = self.hiccups;
        let try_out = |trials: &[Trial]| {
            let mut load = BTreeMap::<_, usize>::new();
            trials
                .iter()
                .for_each(|trial| *load.entry(trial.from).or_default() += 1);
            assert!(load.values().all(|count| *count <= 64), "{load:?}");
            let first = hiccups.take();
            let outcome = |(place, trial): (usize, _)| match first {
                Some(first) if (place + first) % 7 == 0 => Err(Symptom::NoAnswer),
                _ => self.outcome(trial, &fabric),
            };
            Ok::<_, Infallible>(trials.iter().enumerate().map(outcome).collect())
        };
        investigate(&fabric, true, try_out).unwrap()
    }
}

fn blamed(findings: &Findings) -> BTreeSet<usize> {
    let failures = findings
        .failures
        .iter()
        .filter(|it| it.blame == Blame::Node);
    failures.flat_map(|it| it.nodes.clone()).collect()
}

fn healthy_worlds(fewest_nodes: usize) -> impl Strategy<Value = World> {
    let nodes = prop_oneof![3 => fewest_nodes..=17, 1 => 17..80_usize];
    let marks = prop::sample::select(&[Marks::Subnets, Marks::Places, Marks::Positions][..]);
    (
        nodes,
        1..=4_usize,
        any::<bool>(),
        marks,
        prop::option::of(0..7_usize),
    )
        .prop_map(|(nodes, rails, are_rails_joined, marks, hiccups)| World {
            nodes,
            rails,
            are_rails_joined,
            marks,
            hiccups,
            faults: Vec::new(),
        })
}

fn node_faults(world: &World) -> impl Strategy<Value = Fault> + use<> {
    use NodeFault::*;
    let (rails, can_cross) = (world.rails, !world.are_rails_joined);
    let kinds = prop::sample::select(
        &[
            DeadCable,
            DeafPort,
            SmallMtu,
            DropsClass,
            CrossedWithNext,
            MissingPort,
            Slow,
            ChokesUnderLoad,
        ][..],
    );
    (0..world.nodes, 0..rails, kinds).prop_map(move |(node, rail, kind)| match kind {
        CrossedWithNext if !can_cross || rail + 1 == rails => Fault::OfNode {
            node,
            rail,
            kind: DeadCable,
        },
        kind => Fault::OfNode { node, rail, kind },
    })
}

/// A switch has at least two of the job's nodes. With one, it is that node's way into the fabric.
fn fabric_faults(world: &World) -> impl Strategy<Value = Fault> + use<> {
    let nodes = world.nodes;
    (0..nodes - 1, 1..nodes, 0..world.rails, 0..4).prop_map(move |(first, more, rail, kind)| {
        let last = (first + more).min(nodes - 1);
        match kind {
            0 | 1 => Fault::Switch {
                nodes: first..last + 1,
                rail,
                is_island: kind == 1,
            },
            2 => Fault::Uplink {
                nodes: [first, last],
                rail,
            },
            _ => Fault::Path {
                nodes: [first, last],
                rail,
            },
        }
    })
}

/// A fault that leaves one node outside it cannot be told from a fault of that node's.
fn leaves_two_outside(fault: &Fault, world: &World) -> bool {
    match fault {
        Fault::Switch {
            nodes,
            is_island: true,
            ..
        } => nodes.len() + 1 != world.nodes,
        Fault::Uplink { .. } => world.nodes != 3,
        _ => true,
    }
}

/// Beside other faults, an island may have one working node left. A switch may have one port left.
fn leaves_no_node_alone(fault: &Fault, others: &[Fault]) -> bool {
    let is_among = |nodes: &Range<usize>| {
        others
            .iter()
            .any(|it| matches!(it, Fault::OfNode { node, .. } if nodes.contains(node)))
    };
    match fault {
        Fault::Switch {
            nodes, is_island, ..
        } => !is_island && !is_among(nodes),
        other => matches!(other, Fault::Path { .. }),
    }
}

/// Nodes that are all crossed alike reach each other, and nothing tells them from healthy ones.
fn with_one_crossing(mut faults: Vec<Fault>) -> Vec<Fault> {
    let mut crossings = 0;
    faults.retain(|fault| {
        let is_crossing = matches!(
            fault,
            Fault::OfNode {
                kind: NodeFault::CrossedWithNext,
                ..
            }
        );
        crossings += usize::from(is_crossing);
        !is_crossing || crossings == 1
    });
    faults
}

fn with_faults(world: World, faults: Vec<Fault>) -> World {
    World { faults, ..world }
}

proptest! {
    #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_healthy_fabric_passes(world in healthy_worlds(2)) {
        let findings = world.findings();
        prop_assert!(findings.failures.is_empty(), "{:?}", findings.failures);
        prop_assert_eq!(findings.ports_that_carried, world.nodes * world.rails);
    }

    #[test]
    fn a_lone_fault_among_four_or_more_nodes_is_found(
        world in healthy_worlds(4).prop_flat_map(|world| (node_faults(&world), Just(world))).prop_map(|(fault, world)| with_faults(world, vec![fault]))
    ) {
        let Fault::OfNode { node, .. } = world.faults[0] else { unreachable!() };
        prop_assert_eq!(blamed(&world.findings()), BTreeSet::from([node]));
    }

    #[test]
    fn a_fault_of_the_fabric_fails_and_blames_no_node(
        world in healthy_worlds(2)
            .prop_flat_map(|world| (fabric_faults(&world), Just(world)))
            .prop_filter("it is like a node's", |(fault, world)| leaves_two_outside(fault, world))
            .prop_map(|(fault, world)| with_faults(world, vec![fault]))
    ) {
        let findings = world.findings();
        prop_assert_eq!(blamed(&findings), BTreeSet::new());
        if matches!(&world.faults[0], Fault::Switch { nodes, is_island, .. } if nodes.len() < world.nodes || !is_island) {
            prop_assert!(!findings.failures.is_empty());
        }
    }

    #[test]
    fn no_healthy_node_is_blamed_among_many_faults(
        world in healthy_worlds(2)
            .prop_flat_map(|world| (prop::collection::vec(node_faults(&world), 1..12), prop::option::of(fabric_faults(&world)), Just(world)))
            .prop_map(|(faults, of_fabric, world)| {
                let faults = with_one_crossing(faults);
                let of_fabric = of_fabric.filter(|it| leaves_no_node_alone(it, &faults));
                with_faults(world, faults.into_iter().chain(of_fabric).collect())
            })
    ) {
        let sick = world.faults.iter().filter_map(|fault| match fault {
            Fault::OfNode { node, .. } => Some(*node),
            _ => None,
        });
        let blamed = blamed(&world.findings());
        prop_assert!(blamed.is_subset(&sick.collect()), "{blamed:?}");
    }
}
