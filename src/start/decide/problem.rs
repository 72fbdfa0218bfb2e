//! Refusals and warnings, as data: the hook acts on them, and `plan` prints them.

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
    /// There are fewer devices than `RDMA_MIN_DEVICES`, or none where `device` is required.
    TooFew,
    /// A word of `RDMA_REQUIRE`, or of the policy's `require`, does not hold.
    NotReady,
    /// The container starts without some of what it selected, or with nothing.
    Shortfall,
    /// A node that a device can do without is missing on the host.
    FaultyNode,
    /// A GID that carries only some kinds of traffic.
    WeakGid,
    /// The request may not select what its writer meant.
    Doubt,
    /// A device needs a node outside `/dev/infiniband`, which the container lacks.
    ForeignNode,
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
