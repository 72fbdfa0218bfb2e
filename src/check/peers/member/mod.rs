//! What every task does: it tells what it has, finds the leader, and follows its orders.

mod call;
mod ends;
mod follow;
mod offer;
mod path;

pub(super) use call::call_leader;
pub(super) use follow::Member;
pub(crate) use offer::Offer;
