//! Running `src/probe`, and reading what it answers.

mod answer;
mod run;

pub(crate) use answer::Answer;
pub(crate) use run::{LOADERS, Probe, Trial};
