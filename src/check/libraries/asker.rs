//! Putting questions to a job's libraries, from any thread.

use std::os::fd::BorrowedFd;
use std::path::Path;

use super::copies::LibraryCopy;
use crate::check::probe::{Answer, LOADERS, Probe, Question};
use crate::variables::Variables;

/// An answer that is whole, or else why there is none.
pub(crate) type Reply = Result<Answer, String>;

pub(crate) struct Asker<'a> {
    /// The error says why nothing can be asked.
    pub probe: Result<Probe<'a>, String>,
    /// The job's root directory, if its files are as they will stay.
    pub root: Option<BorrowedFd<'a>>,
    pub variables: &'a Variables,
}

pub(super) const NOT_FOUND: &str = "it was not found";

pub(crate) fn probe_here(variables: &Variables) -> Result<Probe<'_>, String> {
    let loader = LOADERS.into_iter().find(|it| Path::new(it).is_file());
    let loader = loader.ok_or("there is no dynamic loader in the usual place")?;
    Probe::new(loader, variables).map_err(|error| format!("{error:#}"))
}

impl Asker<'_> {
    pub(super) fn ask(&self, copy: &LibraryCopy, question: fn(&str) -> Question) -> Reply {
        let path = copy.path.as_ref().ok_or(NOT_FOUND)?;
        self.ask_in_full(&question(&path.to_string_lossy()).looking_first_in(&copy.directories))
    }

    pub(super) fn ask_in_full(&self, question: &Question) -> Reply {
        let answer = self.put(question)?;
        answer.lack().map_or(Ok(answer), Err)
    }

    /// For a caller to whom a library that does not load is an answer too.
    pub(super) fn put(&self, question: &Question) -> Reply {
        let answer = self
            .probe
            .as_ref()?
            .ask(question)
            .map_err(|error| format!("{error:#}"))?;
        match answer.has_started {
            true => Ok(answer),
            false => Err("the dynamic loader cannot run the probe".to_owned()),
        }
    }
}
