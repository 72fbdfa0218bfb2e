//! The one report for a job. `docs/reference.md` documents the JSON; its fields are a promise.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Serialize;

use super::fabric::{Blame, Fabric, Failure, Findings, PortId, gigabits};
use super::leader::Lost;
use super::tasks::{missing, own_failures, own_warnings};
use super::wire::Finish;
use crate::phrase::{counted, joined};

/// Of each kind, in the text. The JSON has all.
const LINES_SHOWN: usize = 64;

#[derive(Serialize)]
pub(super) struct Report {
    pub ok: bool,
    exclude: BTreeSet<String>,
    missing_ranks: BTreeSet<usize>,
    nodes: usize,
    rails: usize,
    ports: usize,
    ports_that_carried: usize,
    seconds: f64,
    failures: Vec<FailureLine>,
    warnings: Vec<String>,
    speeds: Vec<SpeedLine>,
    #[serde(skip)]
    ports_tried: usize,
    /// For each rank on a node that is to blame, its first failure.
    #[serde(skip)]
    guilty_ranks: BTreeMap<usize, usize>,
}

#[derive(Serialize)]
struct FailureLine {
    blame: Blame,
    nodes: Vec<String>,
    devices: Vec<Device>,
    cause: String,
    #[serde(skip)]
    subject: String,
}

#[derive(Serialize)]
struct Device {
    node: String,
    name: String,
    rail: usize,
}

#[derive(Serialize)]
struct SpeedLine {
    #[serde(flatten)]
    device: Device,
    gigabits: f64,
    link_gigabits: Option<f64>,
}

impl Report {
    /// There are no `findings` unless all ranks have stayed for the trials.
    pub(super) fn of(
        fabric: &Fabric,
        findings: Option<Findings>,
        lost: &Lost,
        absent: &[usize],
        time: Duration,
    ) -> Self {
        let mut findings = findings.unwrap_or_default();
        let mut failures = missing(fabric, lost, absent);
        failures.extend(own_failures(fabric));
        failures.append(&mut findings.failures);
        let mut report = Self {
            ok: failures.is_empty(),
            exclude: BTreeSet::new(),
            missing_ranks: lost.keys().chain(absent).copied().collect(),
            nodes: fabric.nodes.len(),
            rails: fabric.rails.len(),
            ports: fabric.ports().count(),
            ports_that_carried: findings.ports_that_carried,
            seconds: time.as_millis() as f64 / 1000.0,
            failures: Vec::new(),
            warnings: [own_warnings(fabric), findings.warnings].concat(),
            speeds: Vec::new(),
            ports_tried: findings.ports_tried,
            guilty_ranks: BTreeMap::new(),
        };
        for failure in failures {
            report.add(failure, fabric);
        }
        report.speeds.extend(
            findings
                .speeds
                .into_iter()
                .map(|(port, megabits)| SpeedLine {
                    device: Device::of(port, fabric),
                    gigabits: gigabits(megabits),
                    link_gigabits: fabric.port(port).facts.megabits.map(gigabits),
                }),
        );
        report
    }

    pub(super) fn blames(&self, rank: usize) -> bool {
        self.guilty_ranks.contains_key(&rank)
    }

    pub(super) fn finish_of(&self, rank: usize) -> Finish {
        let own = self.guilty_ranks.get(&rank);
        let failure = self.failures.get(own.copied().unwrap_or(0));
        let reason = failure.map(|FailureLine { subject, cause, .. }| match own {
            Some(_) => format!("this node is to blame. {subject}: {cause}"),
            None => format!("the check has failed, and rank 0 has the report. {subject}: {cause}"),
        });
        Finish {
            is_ok: self.ok,
            is_to_blame: own.is_some(),
            reason: reason.unwrap_or_default().into(),
        }
    }

    pub(super) fn warning_lines(&self) -> Vec<String> {
        at_most(self.warnings.iter().cloned())
    }

    pub(super) fn text(&self) -> String {
        let traffic = match self.ports_tried {
            0 if self.nodes == 1 && self.ok => "there is no other node to send to".to_owned(),
            0 => "no traffic was sent".to_owned(),
            _ => format!(
                "{} of {} carried traffic, in {:.1} s",
                self.ports_that_carried,
                counted(self.ports, "port"),
                self.seconds
            ),
        };
        let mut lines = vec![format!(
            "{}, {}: {traffic}",
            counted(self.nodes, "node"),
            counted(self.rails, "rail")
        )];
        let mut speeds = Vec::from_iter(&self.speeds);
        if speeds.len() > LINES_SHOWN {
            speeds.sort_by(|a, b| a.gigabits.total_cmp(&b.gigabits));
        }
        lines.extend(at_most(speeds.into_iter().map(SpeedLine::text)));
        lines.extend(
            self.warning_lines()
                .iter()
                .map(|it| format!("warning: {it}")),
        );
        lines.extend(at_most(
            self.failures
                .iter()
                .map(|it| format!("FAILED {}: {}", it.subject, it.cause)),
        ));
        if !self.exclude.is_empty() {
            let them = if self.exclude.len() == 1 {
                "it"
            } else {
                "them"
            };
            lines.push(format!(
                "To run without {them}: --exclude={}",
                joined(&self.exclude, ",")
            ));
        }
        joined(lines, "\n") + "\n"
    }

    fn add(&mut self, failure: Failure, fabric: &Fabric) {
        let nodes = Vec::from_iter(failure.nodes.iter().filter_map(|it| fabric.nodes.get(*it)));
        for node in nodes.iter().filter(|_| failure.blame == Blame::Node) {
            self.exclude.insert(node.name.clone());
            for rank in &node.ranks {
                self.guilty_ranks
                    .entry(*rank)
                    .or_insert(self.failures.len());
            }
        }
        self.failures.push(FailureLine {
            blame: failure.blame,
            nodes: nodes.iter().map(|it| it.name.clone()).collect(),
            devices: failure
                .ports
                .iter()
                .map(|port| Device::of(*port, fabric))
                .collect(),
            cause: failure.cause,
            subject: failure.subject,
        });
    }
}

impl Device {
    fn of(id: PortId, fabric: &Fabric) -> Self {
        let port = fabric.port(id);
        Self {
            node: fabric.node_name(id).to_owned(),
            name: port.facts.name.to_string(),
            rail: port.seat.rail,
        }
    }
}

impl SpeedLine {
    fn text(&self) -> String {
        let Device { node, name, rail } = &self.device;
        let link = self
            .link_gigabits
            .map(|rate| format!(", on a link of {rate}"));
        format!(
            "{node} {name} (rail {rail}): {} Gb/s{}",
            self.gigabits,
            link.unwrap_or_default()
        )
    }
}

fn at_most(lines: impl ExactSizeIterator<Item = String>) -> Vec<String> {
    let more = lines.len().saturating_sub(LINES_SHOWN);
    let note = (more > 0).then(|| format!("and {more} more, which --json has"));
    lines.take(LINES_SHOWN).chain(note).collect()
}
