//! The findings as text and as JSON, whose fields are a promise: see `docs/commands.md`.

use serde::Serialize;

use super::finding::{Finding, Severity};
use crate::admin::table::Colour;
use crate::phrase::counted;

#[derive(Serialize)]
pub(crate) struct Diagnosis {
    /// Whether nothing would stop a job.
    pub ok: bool,
    findings: Vec<Finding>,
    /// The checks that need root or the live host.
    not_run: Vec<&'static str>,
}

impl Diagnosis {
    pub(crate) fn new(mut findings: Vec<Finding>, not_run: Vec<&'static str>) -> Self {
        findings.sort_by_key(|finding| finding.severity);
        let ok = findings
            .iter()
            .all(|finding| finding.severity != Severity::Error);
        Self {
            ok,
            findings,
            not_run,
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
                self.not_run.join(", ")
            );
        }
        let errors = self.count(Severity::Error);
        match errors + self.count(Severity::Warning) {
            0 => text + "No problem found.\n",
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
