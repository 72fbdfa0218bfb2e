//! Why a word does not hold, and who can change that.

use std::fmt;

use serde::Serialize;

use crate::phrase::first_few;

pub(crate) const DEVICES_SHOWN: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Failure {
    pub culprit: Culprit,
    /// The cause, and then the remedy.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Culprit {
    /// The same job could work on another node, and only an administrator can repair this one.
    Node,
    /// Its image, its variables or its request.
    Job,
}

impl Culprit {
    pub(crate) fn because(self, message: impl Into<String>) -> Failure {
        Failure {
            culprit: self,
            message: message.into(),
        }
    }

    /// For `map_err`. It keeps the error's text, and adds whose fault it is.
    pub(crate) fn for_error(self) -> impl Fn(anyhow::Error) -> Failure {
        move |error| self.because(format!("{error:#}"))
    }

    /// One failure for the faults of several devices, or `None` if there is no fault.
    pub(super) fn for_faults(self, faults: &[String], remedy: &str) -> Option<Failure> {
        let causes = first_few(faults, DEVICES_SHOWN);
        (!faults.is_empty()).then(|| self.because(format!("{causes}; {remedy}")))
    }
}

/// The message alone, for a reader who has made the request by hand.
impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

impl fmt::Display for Culprit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Node => "the node is at fault",
            Self::Job => "the job is at fault",
        })
    }
}
