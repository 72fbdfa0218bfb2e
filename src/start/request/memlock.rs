//! How much memory a container may lock, and raising that.

use nix::sys::resource::{Resource, getrlimit};

/// How much memory a container's process will be able to lock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Memlock {
    Bytes(u64),
    /// As much as the runtime's process can.
    Inherited,
    /// Slurm sets a task's limit after enroot's hooks have run.
    Unknown,
}

/// `RLIMIT_MEMLOCK`, in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Limit {
    pub soft: u64,
    pub hard: u64,
}

impl Limit {
    /// `None` if the container's limit is that high already, or if its engine cannot set it. The
    /// engine has started this process too, so a container without a limit inherits this one's.
    pub(crate) fn for_container(
        own: Option<Self>,
        wanted: u64,
        engine_may_raise: bool,
    ) -> Option<Self> {
        let (soft, hard) = getrlimit(Resource::RLIMIT_MEMLOCK).ok()?;
        let current = own.unwrap_or(Self { soft, hard });
        let is_possible = engine_may_raise || wanted <= hard;
        (current.soft < wanted && is_possible).then_some(Self {
            soft: wanted,
            hard: current.hard.max(wanted),
        })
    }
}
