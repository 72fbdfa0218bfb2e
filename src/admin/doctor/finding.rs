//! One thing that `doctor` has to say.

use std::fmt;

use serde::Serialize;

use super::check::{Check, Severity};
use crate::host::{Device, Function};
use crate::phrase::printable;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Finding {
    pub severity: Severity,
    pub check: Check,
    pub address: Option<String>,
    pub name: Option<String>,
    pub message: String,
    pub remedy: String,
    /// For a check that can find a fault of the node too.
    #[serde(skip)]
    pub is_policys_fault: bool,
}

impl Check {
    pub(super) fn finding(self, message: impl Into<String>, remedy: impl Into<String>) -> Finding {
        Finding {
            severity: self.usual_severity(),
            check: self,
            address: None,
            name: None,
            message: message.into(),
            remedy: remedy.into(),
            is_policys_fault: false,
        }
    }

    /// Whether one of `findings` is of this check, and more than a note.
    pub(crate) fn has_problem_among(self, findings: &[Finding]) -> bool {
        let is_problem = |it: &Finding| it.check == self && it.severity != Severity::Note;
        findings.iter().any(is_problem)
    }

    /// For what the judge of a start says: the cause, a semicolon, and the remedy.
    pub(super) fn finding_of(self, sentence: &str) -> Finding {
        let (cause, remedy) = sentence
            .split_once("; ")
            .unwrap_or((sentence, "repair the node"));
        self.finding(cause, remedy.trim_start_matches("on the host, "))
    }
}

impl Finding {
    pub(super) fn with_severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    pub(super) fn error_if(mut self, stops_a_job: bool) -> Self {
        if stops_a_job {
            self.severity = Severity::Error;
        }
        self
    }

    pub(super) fn note_if(mut self, is_harmless: bool) -> Self {
        if is_harmless {
            self.severity = Severity::Note;
        }
        self
    }

    pub(super) fn about(self, device: &Device) -> Self {
        self.about_function(&device.function, device.name())
    }

    pub(super) fn about_function(self, function: &Function, name: Option<&str>) -> Self {
        Self {
            address: Some(function.address().to_owned()),
            name: name.map(str::to_owned),
            ..self
        }
    }
}

/// One line, without the severity.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let subject = match (&self.address, &self.name) {
            (Some(address), Some(name)) => format!("{address} ({name}): "),
            (Some(address), None) => format!("{address}: "),
            (None, _) => String::new(),
        };
        let sentence = printable(&format!("{subject}{}; {}", self.message, self.remedy));
        write!(f, "{sentence} [{}]", self.check)
    }
}
