//! What one copy of a library will use, and why.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::copies::LibraryCopy;
use crate::check::failure::{Culprit, Failure};
use crate::phrase::shortened;
use crate::policy::Requirement;

#[derive(Debug)]
pub(crate) struct Usage {
    pub word: Requirement,
    /// As its makers write it.
    pub name: &'static str,
    pub version: Option<String>,
    /// `None` if it was not found.
    pub path: Option<PathBuf>,
    /// Whether only some programs load this copy, so that a reader needs its place.
    pub is_private: bool,
    /// Whether the job sets any of its variables.
    pub has_settings: bool,
    /// Without it, nothing shows that the job has this library.
    pub is_the_jobs: bool,
    pub outcome: Outcome,
    pub ports: Vec<UsedPort>,
    /// For NCCL, the copy that it loads, and where it looks for what that needs.
    pub libibverbs: Option<(String, Vec<PathBuf>)>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct UsedPort {
    pub device: String,
    pub port: u32,
    /// Only for NCCL on RoCE.
    pub gid_index: Option<u32>,
}

#[derive(Clone, Debug)]
pub(crate) enum Outcome {
    /// With the ports or the provider.
    Rdma(String),
    No(Fault),
    Unknown(String),
}

#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub reason: Reason,
    pub culprit: Culprit,
    /// Whether the library ends with an error, and does not even use TCP.
    pub is_fatal: bool,
    pub cause: String,
    pub remedy: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reason {
    /// The job has asked for TCP.
    Choice,
    /// A setting does not fit the devices.
    Mistake,
    /// The image or the node has not got what the library needs.
    Lack,
}

impl Reason {
    pub(super) fn for_tcp(self, cause: impl Into<String>, remedy: impl Into<String>) -> Fault {
        Fault {
            reason: self,
            culprit: Culprit::Job,
            is_fatal: false,
            cause: cause.into(),
            remedy: remedy.into(),
        }
    }

    pub(super) fn for_error(self, cause: impl Into<String>, remedy: impl Into<String>) -> Fault {
        self.for_tcp(cause, remedy).fatal_if(true)
    }
}

impl Fault {
    pub(super) fn of_the_node(self) -> Self {
        Self {
            culprit: Culprit::Node,
            ..self
        }
    }

    pub(super) fn fatal_if(self, is_fatal: bool) -> Self {
        Self {
            is_fatal: self.is_fatal || is_fatal,
            ..self
        }
    }
}

impl Usage {
    pub(super) fn new(
        word: Requirement,
        name: &'static str,
        copy: &LibraryCopy,
        has_settings: bool,
        outcome: Outcome,
    ) -> Self {
        // A setting may also stand in a file that only the library has read.
        let has_settings = has_settings
            || matches!(&outcome, Outcome::No(fault) if fault.reason == Reason::Choice);
        Self {
            word,
            name,
            version: None,
            path: copy.path.clone(),
            is_private: !copy.directories.is_empty(),
            has_settings,
            is_the_jobs: has_settings || copy.path.is_some(),
            outcome,
            ports: Vec::new(),
            libibverbs: None,
            warnings: Vec::new(),
        }
    }

    pub(crate) fn fault(&self) -> Option<&Fault> {
        match &self.outcome {
            Outcome::No(fault) => Some(fault),
            _ => None,
        }
    }

    pub(crate) fn lacks_something(&self) -> bool {
        self.fault().is_some_and(|it| it.reason == Reason::Lack)
    }

    pub(crate) fn failure(&self, fault: &Fault) -> Failure {
        let Fault { cause, remedy, .. } = fault;
        let effect = if fault.is_fatal { "fails" } else { "uses TCP" };
        let (name, place) = (self.name, self.place());
        fault
            .culprit
            .because(format!("{cause}, so {name}{place} {effect}; {remedy}"))
    }

    /// The warning for a copy that is not on RDMA, unless the job wants it so.
    pub(crate) fn accident(&self) -> Option<String> {
        let fault = self.fault().filter(|it| it.reason != Reason::Choice)?;
        Some(self.failure(fault).message)
    }

    pub(crate) fn doubt(&self) -> Option<String> {
        match &self.outcome {
            Outcome::Unknown(why) => Some(format!(
                "what {}{} will use is unknown: {why}",
                self.name,
                self.place()
            )),
            _ => None,
        }
    }

    /// ` (/opt/conda/lib)`, or nothing for the copy that any program would load.
    pub(crate) fn place(&self) -> String {
        let directory = self
            .path
            .as_deref()
            .and_then(Path::parent)
            .filter(|_| self.is_private);
        directory.map_or_else(String::new, |it| {
            format!(" ({})", shortened(&it.to_string_lossy(), 240))
        })
    }
}
