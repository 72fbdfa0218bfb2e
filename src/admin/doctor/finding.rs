//! One thing that `doctor` has to say.

use std::fmt;

use serde::Serialize;

use crate::host::Function;
use crate::phrase::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Severity {
    /// It would stop a job: the start is refused, or no container has RDMA at all.
    Error,
    Warning,
    /// True of healthy hosts too, but worth knowing.
    Note,
}

#[derive(Debug, Serialize)]
pub(crate) struct Finding {
    pub severity: Severity,
    /// A stable name for the kind of finding.
    pub check: &'static str,
    pub address: Option<String>,
    pub name: Option<String>,
    pub message: String,
    pub remedy: String,
}

impl Severity {
    pub(crate) fn finding(
        self,
        check: &'static str,
        message: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Finding {
        Finding {
            severity: self,
            check,
            address: None,
            name: None,
            message: message.into(),
            remedy: remedy.into(),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }

    pub(crate) fn error_if(stops_a_job: bool) -> Self {
        if stops_a_job {
            Self::Error
        } else {
            Self::Warning
        }
    }
}

impl Finding {
    pub(crate) fn about(self, function: &Function, name: Option<&str>) -> Self {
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
