//! Which devices a container is to have, worked out before anything is touched. `choose` does that
//! for a request, and `verify` for a config that passes the nodes already.

mod access;
mod allocation;
mod causes;
pub(crate) mod choose;
mod problem;
mod row;
mod selected;
pub(crate) mod shortfall;
pub(crate) mod verify;

pub(crate) use access::{Access, FoundNodes};
pub(crate) use allocation::Allocation;
pub(crate) use causes::{missing_hardware, skipped_among};
pub(crate) use choose::{choose, is_candidate, uses_indices};
pub(crate) use problem::{Problem, ProblemKind};
pub(crate) use row::{Outcome, Row};
pub(crate) use verify::{EarlierChoice, verify};
