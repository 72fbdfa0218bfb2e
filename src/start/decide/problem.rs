//! Refusals and warnings about which devices a container gets, as data: the hook acts on them, and
//! `plan` prints them.

use crate::check::Culprit;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Problem {
    pub kind: ProblemKind,
    /// Names the cause and, where there is one, the remedy.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ProblemKind {
    /// The request names a device outside the policy's `allow`.
    NotAllowed,
    /// A device is held or broken, and the policy's `on_unavailable` does not let that pass.
    Unavailable,
    /// There are fewer devices than `RDMA_MIN_DEVICES`, or none of those that the scheduler gave.
    TooFew(Culprit),
    /// The only kind with which the container starts.
    Warning,
}

impl ProblemKind {
    pub(crate) fn saying(self, message: String) -> Problem {
        Problem {
            kind: self,
            message,
        }
    }
}
