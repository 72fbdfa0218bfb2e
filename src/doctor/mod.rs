//! What would go wrong on a host. `devices` judges an inventory, and `setup` the live host's installation.

pub mod devices;
pub mod report;
pub mod setup;

use serde::Serialize;

use crate::model::Function;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It would stop a job: the start is refused, or no container has RDMA at all.
    Error,
    Warning,
    /// True of healthy hosts too, but worth knowing.
    Note,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub severity: Severity,
    /// A stable name for the kind of finding.
    pub check: &'static str,
    pub address: Option<String>,
    pub name: Option<String>,
    pub message: String,
    pub remedy: String,
}

impl Severity {
    pub fn finding(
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

    fn error_if(stops_a_job: bool) -> Self {
        if stops_a_job {
            Self::Error
        } else {
            Self::Warning
        }
    }
}

impl Finding {
    fn about(self, function: &Function, name: &str) -> Self {
        let name = Some(name.to_owned()).filter(|name| !name.is_empty());
        Self {
            address: Some(function.address().to_owned()),
            name,
            ..self
        }
    }
}
