//! Which devices of a host a term matches.

mod cards;
mod evaluator;
mod matches;
mod names;
mod near;
mod ruler;
mod scope;
mod viewpoint;

pub(crate) use cards::selection_on_card;
pub(crate) use evaluator::{Evaluator, is_driver};
pub(crate) use matches::{Hit, Match, Members};
pub(crate) use names::{Author, Names, every_name};
pub(crate) use near::is_the_gpu_without_a_nic;
pub(crate) use ruler::{Ruler, Tie};
pub(crate) use scope::Scope;
pub(crate) use viewpoint::Viewpoint;
