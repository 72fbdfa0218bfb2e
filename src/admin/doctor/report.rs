//! The findings as text and as JSON, whose fields are a promise: see `docs/reference.md`.

use serde::Serialize;

use super::check::{Check, Severity};
use super::finding::Finding;
use super::topics::{TOPICS, Topic};
use crate::admin::table::Colour;
use crate::phrase::{counted, joined};

#[derive(Serialize)]
pub(crate) struct Diagnosis {
    /// Whether no finding is an error.
    pub ok: bool,
    pub findings: Vec<Finding>,
    /// The checks that need root or the live host.
    pub not_run: Vec<Check>,
    #[serde(skip)]
    is_about_health: bool,
}

impl Diagnosis {
    pub(crate) fn new(mut findings: Vec<Finding>) -> Self {
        findings.sort_by_key(|finding| finding.severity);
        Self {
            ok: findings.iter().all(|it| it.severity != Severity::Error),
            findings,
            not_run: Vec::new(),
            is_about_health: false,
        }
    }

    pub(super) fn of_health(findings: Vec<Finding>) -> Self {
        Self {
            is_about_health: true,
            ..Self::new(findings)
        }
    }

    pub(crate) fn text(&self, in_colour: bool) -> String {
        let text = match self.is_about_health {
            // A script takes the first line for the reason of a drain.
            true => String::from_iter(self.findings.iter().map(|it| line(it, in_colour))),
            false => String::from_iter(TOPICS.iter().map(|it| self.section(it, in_colour))) + "\n",
        };
        let errors = self.count(Severity::Error);
        let problems = errors + self.count(Severity::Warning);
        let summary = match (self.is_about_health, problems, errors) {
            (true, 0, _) => "This node has no fault in what its policy needs.".to_owned(),
            (true, _, 0) => {
                "That is a fault of the site's setup, and no reason to drain this node.".to_owned()
            }
            (true, ..) => "This node is sick.".to_owned(),
            (false, 0, _) => "No problem found.".to_owned(),
            (false, ..) => format!(
                "Found {} and {}.",
                counted(errors, "error"),
                counted(problems - errors, "warning")
            ),
        };
        format!("{text}{summary}\n")
    }

    fn section(&self, topic: &Topic, in_colour: bool) -> String {
        let findings = Vec::from_iter(self.findings.iter().filter(|it| topic.has(it.check)));
        let not_run = Vec::from_iter(self.not_run.iter().filter(|it| topic.has(**it)));
        // `InContainer` only tells where `doctor` runs, so it alone makes no topic pass.
        let has_run =
            |(check, _): &(Check, _)| *check != Check::InContainer && !not_run.contains(&check);
        let some_have_run = topic.checks.iter().any(has_run);
        let (mark, colour) = match findings.first().map(|it| it.severity) {
            Some(Severity::Error) => ("[✗]", Colour::Red),
            Some(Severity::Warning) => ("[!]", Colour::Yellow),
            _ if some_have_run => ("[✓]", Colour::Green),
            _ => ("[-]", Colour::Plain),
        };
        let left_out = match not_run.len() {
            0 => String::new(),
            _ if !some_have_run => ": not checked, as that takes the live host".to_owned(),
            _ => format!(
                " (not checked without root or the live host: {})",
                joined(not_run, ", ")
            ),
        };
        let lines = String::from_iter(
            findings
                .iter()
                .map(|it| format!("    {}", line(it, in_colour))),
        );
        format!(
            "{} {}{left_out}\n{lines}",
            colour.paint(mark, in_colour),
            topic.name
        )
    }

    pub(crate) fn has_warnings(&self) -> bool {
        self.count(Severity::Warning) > 0
    }

    fn count(&self, severity: Severity) -> usize {
        self.findings
            .iter()
            .filter(|finding| finding.severity == severity)
            .count()
    }
}

fn line(finding: &Finding, in_colour: bool) -> String {
    let colour = match finding.severity {
        Severity::Error => Colour::Red,
        Severity::Warning => Colour::Yellow,
        Severity::Note => Colour::Plain,
    };
    let severity = colour.paint(finding.severity.name(), in_colour);
    format!("{severity}: {finding}\n")
}
