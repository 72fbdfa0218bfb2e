//! What rank 0 does beside being a member: it meets the others, and keeps them in step.

mod door;
mod meeting;
mod ranks;
mod round;

pub(super) use meeting::{Meeting, meet};
pub(super) use ranks::Lost;
pub(super) use round::run_round;
