//! What is known of a job's libibverbs. Several words need it, and each part is found out once.

use std::cell::OnceCell;

use anyhow::Result;

use super::answers::Answers;
use super::files::LibraryFiles;
use crate::check::facts::{Facts, Witness};
use crate::check::failure::{Culprit, Failure};
use crate::check::probe::Probe;
use crate::check::traffic::trial_of;

pub(crate) struct Library<'a> {
    facts: &'a Facts<'a>,
    tries_traffic: bool,
    answers: OnceCell<Result<Answers, String>>,
    files: OnceCell<Option<Result<LibraryFiles<'a>>>>,
}

impl<'a> Library<'a> {
    pub(crate) fn new(facts: &'a Facts<'a>, tries_traffic: bool) -> Self {
        Self {
            facts,
            tries_traffic,
            answers: OnceCell::new(),
            files: OnceCell::new(),
        }
    }

    /// The error says why the library cannot be asked, and nothing about it.
    pub(crate) fn answers(&self) -> Result<&Answers, &String> {
        self.answers.get_or_init(|| self.ask()).as_ref()
    }

    pub(crate) fn missing_files(&self) -> Option<Failure> {
        let past_limit = |error: &anyhow::Error| Culprit::Job.because(format!("{error:#}"));
        match self.files()? {
            Ok(files) => files
                .what_is_missing(self.facts.devices)
                .unwrap_or_else(|error| Some(past_limit(&error))),
            Err(error) => Some(past_limit(error)),
        }
    }

    /// A job whose files cannot be searched counts as one that has it.
    pub(crate) fn is_present(&self) -> bool {
        let has_answered = matches!(self.answers.get(), Some(Ok(answers)) if answers.has_any);
        has_answered || !matches!(self.files(), Some(Ok(files)) if files.libibverbs().is_none())
    }

    fn ask(&self) -> Result<Answers, String> {
        let root = match self.facts.witness {
            Witness::Probe(root) => root,
            Witness::Files { why_no_probe, .. } => return Err(why_no_probe.to_owned()),
            Witness::None => return Err("that takes a real container".to_owned()),
        };
        let tried = self.facts.devices.iter().filter(|_| self.tries_traffic);
        let probe = Probe {
            trials: &Vec::from_iter(tried.map(|device| trial_of(device))),
            variables: self.facts.variables,
        };
        Answers::about(self.facts.devices, root, &probe)
            .map_err(|error| format!("libibverbs cannot be asked: {error:#}"))
    }

    fn files(&self) -> Option<&Result<LibraryFiles<'a>>> {
        let look = || {
            Some(LibraryFiles::below(
                self.facts.witness.root()?,
                self.facts.variables,
            ))
        };
        self.files.get_or_init(look).as_ref()
    }
}
