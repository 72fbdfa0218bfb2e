//! Which trials to run. No port gets more than a few dozen, however large the job.

use std::collections::BTreeSet;

use super::evidence::{Evidence, Kind, Trial};
use super::layout::{Fabric, PortId};

/// Up to this many ports, each is tried with every other.
pub(super) const FEW: usize = 16;
const WITNESSES: usize = 3;
/// How many suspects one port that has passed may be tried with.
const WITNESS_LOAD: usize = 4;
/// The pairs of nodes on which neighbouring rails are tried with each other.
const CROSSING_SAMPLES: usize = 3;

pub(super) fn first_round(fabric: &Fabric) -> Vec<Trial> {
    let mut pairs = Vec::new();
    for rail in &fabric.rails {
        let far = rail.len() / 2;
        // A neighbour is likely to be on the same switch, and the opposite node on another.
        let distances = if rail.len() <= FEW {
            (1..=far).collect()
        } else {
            vec![1, far]
        };
        pairs.extend(
            distances
                .into_iter()
                .flat_map(|distance| ring(rail, distance)),
        );
    }
    if !fabric.keeps_to_rails {
        pairs.extend(crossings(fabric));
    }
    without_repeats(
        pairs
            .into_iter()
            .flat_map(|(a, b)| Trial::both_ways(a, b, Kind::AsTheJob)),
    )
}

/// Empty if the first round has shown no fault on any rail.
pub(super) fn second_round(fabric: &Fabric, evidence: &Evidence) -> Vec<Trial> {
    let islands = Vec::from_iter(
        fabric
            .rails
            .iter()
            .map(|rail| evidence.islands(rail, fabric)),
    );
    let (mut pairs, mut plain) = (Vec::new(), Vec::new());
    for (port, _) in fabric.ports() {
        let failed = Vec::from_iter(
            evidence
                .partners_on_rail(port, fabric)
                .filter(|(_, symptom)| symptom.is_some()),
        );
        pairs.extend(failed.iter().map(|(other, _)| (port, *other)));
        if fabric.port(port).facts.class.is_some() {
            plain.extend(failed.iter().take(2).map(|(other, _)| (port, *other)));
        }
    }
    let mains = Vec::from_iter(
        islands
            .iter()
            .filter_map(|it| it.first())
            .filter(|main| main.len() > 1),
    );
    for (main, others) in islands.iter().filter_map(|it| it.split_first()) {
        let suspects = Vec::from_iter(others.iter().filter_map(|island| island.first().copied()));
        let witnessed = suspects
            .iter()
            .flat_map(|it| [*it; WITNESSES])
            .take(main.len() * WITNESS_LOAD);
        pairs.extend(witnessed.zip(main.iter().copied().cycle()));
        // Suspects that reach each other are cut off together, and none of them is at fault.
        if suspects.len() <= FEW {
            pairs.extend((1..=suspects.len() / 2).flat_map(|distance| ring(&suspects, distance)));
            let lone = others.iter().filter(|island| island.len() == 1).flatten();
            pairs.extend(lone.flat_map(|port| on_other_rails(*port, &mains, fabric)));
        }
    }
    let of_kind = |pairs: Vec<_>, kind| {
        pairs
            .into_iter()
            .flat_map(move |(a, b)| Trial::both_ways(a, b, kind))
    };
    without_repeats(of_kind(pairs, Kind::AsTheJob).chain(of_kind(plain, Kind::Plain)))
}

/// Each port with the one that far after it. So each stands first in one pair, and second in one.
pub(super) fn ring(ports: &[PortId], distance: usize) -> impl Iterator<Item = (PortId, PortId)> {
    let later = ports.iter().cycle().skip(distance);
    ports
        .iter()
        .copied()
        .zip(later.copied())
        .filter(|(a, b)| a != b)
}

fn crossings(fabric: &Fabric) -> Vec<(PortId, PortId)> {
    let mut pairs = Vec::new();
    for (rail, next) in fabric.rails.iter().zip(fabric.rails.iter().skip(1)) {
        let sample = rail
            .iter()
            .zip(next.iter().cycle().skip(1))
            .map(|(a, b)| (*a, *b));
        pairs.extend(
            sample
                .filter(|(a, b)| could_talk(*a, *b, fabric))
                .take(CROSSING_SAMPLES),
        );
    }
    pairs
}

/// With one port that has passed on each, to see whether it is plugged into one of those.
fn on_other_rails(port: PortId, mains: &[&Vec<PortId>], fabric: &Fabric) -> Vec<(PortId, PortId)> {
    let own = fabric.port(port);
    let witness_in = |main: &&Vec<PortId>| {
        let mut witnesses = main.iter().cycle().skip(own.node % main.len()).take(2);
        witnesses
            .find(|it| {
                fabric.port(**it).seat.rail != own.seat.rail && could_talk(port, **it, fabric)
            })
            .copied()
    };
    mains
        .iter()
        .filter_map(witness_in)
        .take(FEW)
        .map(|witness| (port, witness))
        .collect()
}

/// Within a node, traffic may never reach a cable.
fn could_talk(a: PortId, b: PortId, fabric: &Fabric) -> bool {
    let (a, b) = (fabric.port(a), fabric.port(b));
    a.node != b.node && a.facts.link == b.facts.link
}

fn without_repeats(trials: impl Iterator<Item = Trial>) -> Vec<Trial> {
    BTreeSet::from_iter(trials).into_iter().collect()
}
