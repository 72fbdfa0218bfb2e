//! What to try between a job's nodes, and what the results show. All of it is pure, so that a test can
//! play thousands of nodes. `investigate.rs` has the sequence.

mod blame;
mod causes;
mod compare;
mod evidence;
mod findings;
mod investigate;
mod layout;
#[cfg(test)]
mod property_tests;
mod rails;
mod schedule;
mod speed;
mod usual;

pub(super) use evidence::{Kind, Outcome, Symptom, Trial};
pub(super) use findings::{Blame, Failure, Findings, gigabits};
pub(super) use investigate::investigate;
pub(super) use layout::{Fabric, PortId};
