//! Refusals and warnings, as data: the hook acts on them, and `plan` prints them.

use crate::phrase::joined;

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
    TooFew,
    /// A word of `RDMA_REQUIRE`, or of the policy's `require`, does not hold.
    NotReady,
    /// The container starts without some of what it selected, or with nothing.
    Shortfall,
    /// A node that a device can do without is missing on the host.
    FaultyNode,
    /// RDMA will work for some programs or some traffic, and only the job knows which it has.
    Advice,
    /// The request may not select what its writer meant.
    Doubt,
}

impl ProblemKind {
    /// Whether the container must not start. Any other problem is a warning.
    pub(crate) fn is_refusal(self) -> bool {
        matches!(
            self,
            Self::NotAllowed | Self::Unavailable | Self::TooFew | Self::NotReady
        )
    }

    pub(crate) fn saying(self, message: String) -> Problem {
        Problem {
            kind: self,
            message,
        }
    }
}

/// Why the container must not start. Every requirement that fails is in it, so that they need not
/// be found one start at a time.
pub(crate) fn refusal_among(problems: &[Problem]) -> Option<Problem> {
    let mut refusals = problems.iter().filter(|problem| problem.kind.is_refusal());
    let mut refusal = refusals.next()?.clone();
    for other in refusals.filter(|problem| problem.kind == ProblemKind::NotReady) {
        refusal.message += &format!(". Also, {}", other.message);
    }
    Some(refusal)
}

/// All the warnings as one line, so that a start leaves at most one in a log.
pub(crate) fn warning_among(problems: &[Problem]) -> Option<String> {
    let warnings = problems.iter().filter(|problem| !problem.kind.is_refusal());
    let line = joined(warnings.map(|problem| &problem.message), "; ");
    (!line.is_empty()).then_some(line)
}
