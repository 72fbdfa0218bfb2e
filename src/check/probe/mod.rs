//! Running `src/probe`, and reading what it answers.

mod answer;
mod question;
mod run;

pub(crate) use answer::Answer;
pub(crate) use question::{Depth, Question, Trial};
pub(crate) use run::{Conversation, LOADERS, Probe};
