//! `check --peers`: whether a job's nodes reach each other, and which one is to blame if not.
//!
//! Every task is a `member`, which holds its own ends of the trials. Rank 0 is the `leader` too: it
//! meets the others over TCP, and keeps them in step. `fabric` decides what to try and what that shows,
//! and does no input or output. Start reading at `run.rs`.

mod fabric;
#[cfg(feature = "fuzz")]
pub(crate) mod fuzz;
mod launcher;
mod leader;
mod member;
mod options;
mod report;
mod run;
mod tasks;
mod waiting_line;
mod wire;

pub(crate) use member::Offer;
pub(crate) use options::PeerOptions;
pub(crate) use run::run;
