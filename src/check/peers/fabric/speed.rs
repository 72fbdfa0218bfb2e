//! `--speed`. In each round a port writes to one other and is written to by one, so that none shares
//! its link with a second trial.

use std::collections::{BTreeMap, BTreeSet};

use super::evidence::{Evidence, Kind, Outcome, Symptom, Trial};
use super::findings::{Blame, Failure, Findings, gigabits, labels};
use super::layout::{Fabric, PortId};
use super::schedule::ring;
use super::usual::most_common;

/// `rails` has the ports that work on each. Each round gives a port other partners.
pub(super) fn timed_round(rails: &[Vec<PortId>], round: usize) -> Vec<Trial> {
    let pairs = rails.iter().flat_map(|rail| {
        ring(
            rail,
            if round == 2 {
                rail.len() - 1
            } else {
                round + 1
            },
        )
    });
    pairs
        .map(|(from, to)| Trial {
            from,
            to,
            kind: Kind::Timed,
        })
        .collect()
}

/// The timed writes, in Mb/s.
pub(super) struct Speeds {
    sent: BTreeMap<PortId, Vec<(PortId, u32)>>,
    received: BTreeMap<PortId, Vec<(PortId, u32)>>,
    /// For each port, the median of the rails whose links have the same rate as its own rail's.
    medians: BTreeMap<PortId, u32>,
}

impl Speeds {
    pub(super) fn of(rails: &[Vec<PortId>], fabric: &Fabric, evidence: &Evidence) -> Self {
        let mut speeds = Self {
            sent: BTreeMap::new(),
            received: BTreeMap::new(),
            medians: BTreeMap::new(),
        };
        let mut by_rate: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for rail in rails {
            let rate = most_common(rail.iter().map(|it| fabric.port(*it).facts.megabits))
                .map(|(rate, _)| rate);
            by_rate.entry(rate).or_default().extend(rail);
            for &from in rail {
                for (to, megabits) in evidence
                    .sent_from(from, Kind::Timed)
                    .filter_map(|(to, it)| Some((to, megabits_of(it)?)))
                {
                    speeds.sent.entry(from).or_default().push((to, megabits));
                    speeds
                        .received
                        .entry(to)
                        .or_default()
                        .push((from, megabits));
                }
            }
        }
        for ports in by_rate.into_values() {
            // A slow port slows its partners in one direction, so each counts with its better one.
            let mut bests =
                Vec::from_iter(ports.iter().filter_map(|port| {
                    best(&speeds.sent, *port).max(best(&speeds.received, *port))
                }));
            bests.sort_unstable();
            let median = bests.get(bests.len() / 2).copied().unwrap_or_default();
            speeds
                .medians
                .extend(ports.into_iter().map(|port| (port, median)));
        }
        speeds
    }

    pub(super) fn has_slow_write(&self) -> bool {
        self.slow_writes().next().is_some()
    }

    pub(super) fn judge(&self, fabric: &Fabric, findings: &mut Findings) {
        let mut guilty = BTreeSet::new();
        for (&port, median) in &self.medians {
            let ways = [
                ("sends", &self.sent, &self.received),
                ("receives", &self.received, &self.sent),
            ];
            let slow_way = ways.into_iter().find_map(|(verb, own, partners)| {
                let own_best = best(own, port).filter(|it| self.is_slow(port, *it))?;
                let is_fast = |(partner, _): &&(PortId, u32)| {
                    best(partners, *partner).is_some_and(|it| !self.is_slow(port, it))
                };
                (own.get(&port)?.iter().filter(is_fast).count() >= 2).then_some((verb, own_best))
            });
            if let Some((verb, megabits)) = slow_way {
                let cause = format!(
                    "it {verb} {} Gb/s at best, and the median is {}; check its cable, its switch port and its PCIe link",
                    gigabits(megabits),
                    gigabits(*median)
                );
                findings
                    .failures
                    .push(Failure::of_ports(Blame::Node, &[port], fabric, cause));
                guilty.insert(port);
            }
            findings
                .speeds
                .extend(best(&self.sent, port).map(|megabits| (port, megabits)));
        }

        let unexplained = self
            .slow_writes()
            .filter(|ends| !ends.iter().any(|it| guilty.contains(it)));
        let ports = Vec::from_iter(BTreeSet::from_iter(unexplained.flatten()));
        if !ports.is_empty() {
            findings.warnings.push(format!(
                "{}: some writes between these had less than half the median speed",
                labels(&ports, fabric)
            ));
        }
        let untimed = Vec::from_iter(
            self.medians
                .iter()
                .filter(|(port, median)| **median == 0 || !self.sent.contains_key(port))
                .map(|(port, _)| *port),
        );
        if !untimed.is_empty() {
            findings.warnings.push(format!(
                "{}: not timed, since that takes an RDMA write that completes",
                labels(&untimed, fabric)
            ));
        }
    }

    fn slow_writes(&self) -> impl Iterator<Item = [PortId; 2]> {
        let writes = self.sent.iter().flat_map(|(from, writes)| {
            writes
                .iter()
                .map(move |(to, megabits)| (*from, *to, *megabits))
        });
        writes
            .filter(|(from, _, megabits)| self.is_slow(*from, *megabits))
            .map(|(from, to, _)| [from, to])
    }

    fn is_slow(&self, port: PortId, megabits: u32) -> bool {
        self.medians
            .get(&port)
            .is_some_and(|median| megabits < median / 2)
    }
}

/// A call that fails says nothing of speed. A port that has passed and then loses its writes is
/// choked, as by what an earlier round has left in its queue.
fn megabits_of(outcome: &Outcome) -> Option<u32> {
    match outcome {
        Ok(megabits) => Some(*megabits),
        Err(Symptom::Error(..)) => None,
        Err(Symptom::NoAnswer | Symptom::OnlySmall | Symptom::Garbled) => Some(0),
    }
}

fn best(writes: &BTreeMap<PortId, Vec<(PortId, u32)>>, port: PortId) -> Option<u32> {
    writes
        .get(&port)?
        .iter()
        .map(|(_, megabits)| *megabits)
        .max()
}
