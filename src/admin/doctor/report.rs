//! The findings as text and as JSON, whose fields are a promise: see `docs/commands.md`.

use serde::Serialize;

use super::check::{Check, Severity};
use super::finding::Finding;
use crate::admin::table::Colour;
use crate::phrase::{counted, joined};

#[derive(Serialize)]
pub(crate) struct Diagnosis {
    /// Whether nothing would stop a job.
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
        let mut text = String::new();
        for finding in &self.findings {
            text += &line(finding, in_colour);
        }
        if !self.not_run.is_empty() {
            text += &format!(
                "not run, as they need root or the live host: {}\n",
                joined(&self.not_run, ", ")
            );
        }
        let errors = self.count(Severity::Error);
        match errors + self.count(Severity::Warning) {
            0 => text + "No problem found.\n",
            _ if self.is_about_health && errors == 0 => {
                text + "That is a fault of the site's setup, and no reason to drain this node.\n"
            }
            problems => format!(
                "{text}{} found; {errors} would stop a job.\n",
                counted(problems, "problem")
            ),
        }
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
