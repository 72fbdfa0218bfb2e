//! The findings as text and as JSON. `docs/commands.md` documents the JSON; its fields are a promise.

use anyhow::Result;
use serde::Serialize;

use super::{Finding, Severity};
use crate::phrase::{counted, joined, printable};
use crate::render::{self, table::Colour};

#[derive(Serialize)]
pub struct Report<'a> {
    pub ok: bool,
    pub findings: &'a [Finding],
    /// The checks that need the live host.
    pub not_run: &'a [&'a str],
}

impl Report<'_> {
    pub fn json(&self) -> Result<String> {
        render::json(self)
    }

    pub fn text(&self, in_colour: bool) -> String {
        let mut text = String::new();
        for Finding {
            severity,
            check,
            address,
            name,
            message,
            remedy,
        } in self.findings
        {
            let severity = match severity {
                Severity::Error => Colour::Red.paint("error", in_colour),
                Severity::Warning => Colour::Yellow.paint("warning", in_colour),
                Severity::Note => "note".to_owned(),
            };
            let name = name
                .as_ref()
                .map(|name| format!(" ({name})"))
                .unwrap_or_default();
            let subject = address
                .as_ref()
                .map(|address| format!("{address}{name}: "))
                .unwrap_or_default();
            text += &format!(
                "{severity}: {} [{check}]\n",
                printable(&format!("{subject}{message}; {remedy}"))
            );
        }
        if !self.not_run.is_empty() {
            text += &format!(
                "not run, as they need the live host: {}\n",
                joined(self.not_run, ", ")
            );
        }
        let count = |severity| {
            self.findings
                .iter()
                .filter(|finding| finding.severity == severity)
                .count()
        };
        text + &match count(Severity::Error) + count(Severity::Warning) {
            0 => "No problem found.\n".to_owned(),
            problems => {
                format!(
                    "{} found; {} would stop a job.\n",
                    counted(problems, "problem"),
                    count(Severity::Error)
                )
            }
        }
    }
}
