//! The trials that have run, and which ports they show to reach each other.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::layout::{Fabric, PortId};
use crate::check::peers::wire::Text;

/// A small and a large message from one port to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Trial {
    pub from: PortId,
    pub to: PortId,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    AsTheJob,
    /// With the class and the service level 0.
    Plain,
    Timed,
}

/// For a timed trial, its Mb/s.
pub(crate) type Outcome = Result<u32, Symptom>;

/// Those that tell more come first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Symptom {
    Garbled,
    OnlySmall,
    /// A call has failed on this port's node.
    Error(PortId, Text),
    NoAnswer,
}

/// Each trial with the best that it has ever done, since a healthy port may be slow to answer once.
#[derive(Default)]
pub(super) struct Evidence(BTreeMap<PortId, Vec<(Trial, Outcome)>>);

impl Trial {
    pub(super) fn both_ways(a: PortId, b: PortId, kind: Kind) -> [Self; 2] {
        [
            Self {
                from: a,
                to: b,
                kind,
            },
            Self {
                from: b,
                to: a,
                kind,
            },
        ]
    }
}

impl Evidence {
    pub(super) fn add(&mut self, trial: Trial, outcome: Outcome) {
        let known = self.0.entry(trial.from).or_default();
        match known.iter_mut().find(|(it, _)| *it == trial) {
            Some((_, best)) if merit(&outcome) > merit(best) => *best = outcome,
            Some(_) => {}
            None => known.push((trial, outcome)),
        }
    }

    pub(super) fn sent_from(
        &self,
        port: PortId,
        kind: Kind,
    ) -> impl Iterator<Item = (PortId, &Outcome)> {
        let known = self.0.get(&port).into_iter().flatten();
        known
            .filter(move |(it, _)| it.kind == kind)
            .map(|(it, outcome)| (it.to, outcome))
    }

    /// Each port that it was tried with, and the symptom unless both directions work.
    pub(super) fn partners(
        &self,
        port: PortId,
        kind: Kind,
    ) -> impl Iterator<Item = (PortId, Option<&Symptom>)> {
        self.sent_from(port, kind).map(move |(other, there)| {
            let back = self
                .sent_from(other, kind)
                .find(|(to, _)| *to == port)
                .map(|(_, back)| back);
            let symptoms = [Some(there), back]
                .into_iter()
                .flatten()
                .filter_map(|it| it.as_ref().err());
            (other, symptoms.min())
        })
    }

    pub(super) fn partners_on_rail<'a>(
        &'a self,
        port: PortId,
        fabric: &'a Fabric,
    ) -> impl Iterator<Item = (PortId, Option<&'a Symptom>)> {
        let rail = fabric.port(port).seat.rail;
        self.partners(port, Kind::AsTheJob)
            .filter(move |(other, _)| fabric.port(*other).seat.rail == rail)
    }

    /// The ports of another rail that it reaches.
    pub(super) fn strays<'a>(
        &'a self,
        port: PortId,
        fabric: &'a Fabric,
    ) -> impl Iterator<Item = PortId> {
        let rail = fabric.port(port).seat.rail;
        let reached = self
            .partners(port, Kind::AsTheJob)
            .filter(|(_, symptom)| symptom.is_none());
        reached
            .map(|(other, _)| other)
            .filter(move |other| fabric.port(*other).seat.rail != rail)
    }

    /// The ports of a rail in groups that reach each other, directly or not. The largest stands first.
    pub(super) fn islands(&self, rail: &[PortId], fabric: &Fabric) -> Vec<Vec<PortId>> {
        let mut unseen = BTreeSet::from_iter(rail.iter().copied());
        let mut islands = Vec::new();
        while let Some(first) = unseen.pop_first() {
            let (mut island, mut next) = (vec![first], 0);
            while let Some(&port) = island.get(next) {
                let reached = self
                    .partners_on_rail(port, fabric)
                    .filter(|(_, symptom)| symptom.is_none());
                island.extend(
                    reached
                        .map(|(other, _)| other)
                        .filter(|other| unseen.remove(other)),
                );
                next += 1;
            }
            island.sort_unstable();
            islands.push(island);
        }
        islands.sort_by_key(|island| Reverse(island.len()));
        islands
    }
}

/// Any success beats any symptom.
fn merit(outcome: &Outcome) -> (Option<u32>, Option<Reverse<&Symptom>>) {
    (
        outcome.as_ref().ok().copied(),
        outcome.as_ref().err().map(Reverse),
    )
}
