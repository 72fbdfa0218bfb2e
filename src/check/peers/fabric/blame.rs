//! Who is to blame on a rail. A node is, only if its port fails with two that work and no switch would
//! explain that as well. All else is reported as it is: the pair, the islands or the rail.

use std::collections::{BTreeMap, BTreeSet};

use super::causes::{Cause, cause_of};
use super::evidence::{Evidence, Kind};
use super::findings::{Blame, Failure, Findings, NAMES_SHOWN, labels};
use super::layout::{Fabric, PortId};
use super::schedule::FEW;
use crate::phrase::{counted, first_few};

/// Of so many ports, one more may have a dead cable by chance.
const PORTS_FOR_EACH_CHANCE: usize = 32;

struct Rail<'a> {
    ports: &'a [PortId],
    /// The largest island.
    main: &'a [PortId],
    other_islands: &'a [Vec<PortId>],
    fabric: &'a Fabric,
    evidence: &'a Evidence,
}

pub(super) fn judge_rail(
    ports: &[PortId],
    islands: &[Vec<PortId>],
    fabric: &Fabric,
    evidence: &Evidence,
    findings: &mut Findings,
) {
    let Some((main, other_islands)) = islands.split_first().filter(|_| ports.len() > 1) else {
        return;
    };
    let rail = Rail {
        ports,
        main,
        other_islands,
        fabric,
        evidence,
    };
    findings.ports_tried += ports.len();
    findings.ports_that_carried += islands
        .iter()
        .map(Vec::len)
        .filter(|it| *it > 1)
        .sum::<usize>();
    if main.len() == 1 {
        rail.report_all_silent(findings);
        return;
    }
    rail.report_silent_ports(findings);
    findings.failures.extend(rail.cut_off_ports());
    findings.failures.extend(rail.failed_pairs());
}

impl Rail<'_> {
    fn report_all_silent(&self, findings: &mut Findings) {
        let fabric = self.fabric;
        let Some((&first, others)) = self.ports.split_first() else {
            return;
        };
        let cause = cause_of(first, others, false, fabric, self.evidence).text();
        let mut failure = Failure::of_ports(Blame::Unknown, self.ports, fabric, cause);
        let number = fabric.port(first).seat.rail;
        failure.subject = match others {
            [other] => format!(
                "between {} and {} (rail {number})",
                fabric.label(first),
                fabric.label(*other)
            ),
            _ => format!(
                "all {} of rail {number}, such as {}",
                counted(self.ports.len(), "port"),
                fabric.label(first)
            ),
        };
        findings.failures.push(failure);
    }

    /// Those that reach no other.
    fn report_silent_ports(&self, findings: &mut Findings) {
        let (fabric, evidence) = (self.fabric, self.evidence);
        let mut by_cause: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for &port in self
            .other_islands
            .iter()
            .filter(|it| it.len() == 1)
            .flatten()
        {
            match evidence
                .strays(port, fabric)
                .next()
                .filter(|_| fabric.port(port).seat.is_guess)
            {
                Some(stray) => {
                    findings.ports_that_carried += 1;
                    findings.warnings.push(format!(
                        "{}: it is on rail {}, though its position says otherwise",
                        fabric.label(port),
                        fabric.port(stray).seat.rail
                    ));
                }
                None => by_cause
                    .entry(cause_of(port, self.main, true, fabric, evidence))
                    .or_default()
                    .push(port),
            }
        }
        for (cause, mut ports) in by_cause {
            ports.sort_unstable();
            let is_no_switch = matches!(cause, Cause::Own(_)) || self.are_scattered(&ports);
            let is_minority = ports.len() < self.main.len();
            let (guilty, unclear): (Vec<_>, Vec<_>) = ports
                .into_iter()
                .partition(|port| is_no_switch && is_minority && self.is_singled_out(*port));
            let text = cause.text();
            findings.failures.extend(
                guilty
                    .iter()
                    .map(|port| Failure::of_ports(Blame::Node, &[*port], fabric, text.clone())),
            );
            if !unclear.is_empty() {
                let doubt = match unclear.len() {
                    1 => {
                        "No node is blamed, since the job may have no other port on its part of the fabric"
                    }
                    _ => "No node is blamed, since they may share a switch",
                };
                findings.failures.push(Failure::of_ports(
                    Blame::Unknown,
                    &unclear,
                    fabric,
                    format!("{text}. {doubt}"),
                ));
            }
        }
    }

    /// A dead switch silences neighbours, or many.
    fn are_scattered(&self, silent: &[PortId]) -> bool {
        let places = Vec::from_iter(
            silent
                .iter()
                .filter_map(|port| self.ports.binary_search(port).ok()),
        );
        let has_neighbours = places
            .iter()
            .zip(places.iter().skip(1))
            .any(|(a, b)| a + 1 == *b);
        !has_neighbours && silent.len() <= 2.max(self.ports.len() / PORTS_FOR_EACH_CHANCE)
    }

    fn is_singled_out(&self, port: PortId) -> bool {
        let partners = self.evidence.partners_on_rail(port, self.fabric);
        let witnesses = partners.filter(|(other, _)| self.main.binary_search(other).is_ok());
        // With more, not all suspects were tried with each other.
        self.other_islands.len() <= FEW
            && witnesses.count() >= 2
            && self.is_surely_on_this_rail(port)
    }

    /// A guess holds if the node's other guesses have, as on a node whose buses are numbered differently.
    fn is_surely_on_this_rail(&self, port: PortId) -> bool {
        let own = self.fabric.port(port);
        let has_held = |sibling: &PortId| {
            self.fabric.port(*sibling).seat.is_guess
                && self
                    .evidence
                    .partners_on_rail(*sibling, self.fabric)
                    .any(|(_, symptom)| symptom.is_none())
        };
        !own.seat.is_guess
            || self
                .fabric
                .nodes
                .get(own.node)
                .is_some_and(|node| node.ports.iter().any(has_held))
    }

    /// Those that reach some, and none of the largest island.
    fn cut_off_ports(&self) -> Option<Failure> {
        let mut ports = Vec::from_iter(
            self.other_islands
                .iter()
                .filter(|it| it.len() > 1)
                .flatten()
                .copied(),
        );
        ports.sort_unstable();
        let has_failed = |port: &&PortId| {
            self.evidence
                .partners_on_rail(**port, self.fabric)
                .any(|(_, symptom)| symptom.is_some())
        };
        let cause = cause_of(
            *ports.iter().find(has_failed)?,
            self.main,
            false,
            self.fabric,
            self.evidence,
        )
        .text();
        let islands = format!(
            "these are cut off from {}: {cause}",
            labels(self.main, self.fabric)
        );
        Some(Failure::of_ports(
            Blame::Unknown,
            &ports,
            self.fabric,
            islands,
        ))
    }

    /// Within the largest island.
    fn failed_pairs(&self) -> Option<Failure> {
        let mut pairs = Vec::new();
        for &port in self.main {
            let failed = self
                .evidence
                .partners_on_rail(port, self.fabric)
                .filter(|(_, symptom)| symptom.is_some());
            let later =
                failed.filter(|(other, _)| *other > port && self.main.binary_search(other).is_ok());
            pairs.extend(later.map(|(other, _)| (port, other)));
        }
        let &(first, its_partner) = pairs.first()?;
        let cause = cause_of(first, &[its_partner], false, self.fabric, self.evidence).text();
        let ports = BTreeSet::from_iter(pairs.iter().flat_map(|(a, b)| [*a, *b]));
        let mut failure = Failure::of_ports(
            Blame::Unknown,
            &Vec::from_iter(ports),
            self.fabric,
            format!("{cause}. Each reaches other nodes"),
        );
        let shown = pairs
            .iter()
            .map(|(a, b)| format!("{} and {}", self.fabric.label(*a), self.fabric.label(*b)));
        failure.subject = format!(
            "between {} (rail {})",
            first_few(shown, NAMES_SHOWN),
            self.fabric.port(first).seat.rail
        );
        Some(failure)
    }
}

/// `mains` are the ports that work on their own rails.
pub(super) fn isolated_rails(
    mains: &BTreeSet<PortId>,
    fabric: &Fabric,
    evidence: &Evidence,
) -> Option<String> {
    let mut have_met: BTreeMap<_, bool> = BTreeMap::new();
    for &port in mains {
        for (other, symptom) in evidence
            .partners(port, Kind::AsTheJob)
            .filter(|(other, _)| mains.contains(other))
        {
            let rails = [port, other].map(|it| fabric.port(it).seat.rail);
            let [lower, higher] = rails;
            if lower < higher {
                *have_met.entry(rails).or_default() |= symptom.is_none();
            }
        }
    }
    let apart = have_met
        .iter()
        .filter(|(_, have_met)| !**have_met)
        .map(|([a, b], _)| format!("{a} and {b}"));
    let apart = first_few(apart, 2);
    (!apart.is_empty()).then(|| format!("the rails do not reach each other ({apart}), and NCCL may cross them; set NCCL_CROSS_NIC=0"))
}
