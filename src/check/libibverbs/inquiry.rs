//! What is known of a job's libibverbs. Several words need it, and each part is found out once.

use std::cell::OnceCell;

use anyhow::Result;

use super::answers::Answers;
use super::files::LibraryFiles;
use crate::check::facts::Facts;
use crate::check::failure::{Culprit, Failure};
use crate::check::probe::{Answer, Trial};

pub(crate) struct Libibverbs<'a> {
    facts: &'a Facts<'a>,
    trials: Vec<Trial>,
    answers: OnceCell<Result<Answers, String>>,
    files: OnceCell<Option<Result<LibraryFiles<'a>>>>,
}

impl<'a> Libibverbs<'a> {
    pub(crate) fn new(facts: &'a Facts<'a>, trials: Vec<Trial>) -> Self {
        Self {
            facts,
            trials,
            answers: OnceCell::new(),
            files: OnceCell::new(),
        }
    }

    /// The error says why the library cannot be asked, and nothing about it.
    pub(crate) fn answers(&self) -> Result<&Answers, &String> {
        self.answers.get_or_init(|| self.ask()).as_ref()
    }

    /// The answer of a copy that lists every device.
    pub(crate) fn working(&self) -> Option<&Answer> {
        self.answers().ok()?.working.as_ref().ok()
    }

    /// Whether it is certain that no copy does.
    pub(crate) fn is_broken(&self) -> bool {
        match self.answers() {
            Ok(answers) => answers.working.is_err(),
            Err(_) => self.missing_files().is_some(),
        }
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
        let root = self.facts.witness.root_for_probe()?;
        Answers::about(self.facts.devices, root, self.facts.variables, &self.trials)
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
