//! How much memory a container may lock, and raising that.

use nix::sys::resource::{Resource, getrlimit};

use super::variables::{SLURM_MEMLOCK, Variables};
use crate::policy::UNLIMITED;
use crate::process;

/// How much memory a container's process will be able to lock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Memlock {
    Bytes(u64),
    /// As much as the runtime's process can.
    Inherited,
    /// There is no container yet, as for `plan`.
    Unknown,
}

impl Memlock {
    /// For an enroot hook, whose limit the container inherits. Slurm sets a task's limit after the
    /// hooks have run, and announces that in a variable.
    pub(crate) fn of_this_job(variables: &Variables) -> Self {
        // A leading U marks a limit that the user has asked for with --propagate.
        let announced = variables.value(SLURM_MEMLOCK).trim_start_matches('U');
        let bytes = match (
            announced.parse::<u64>(),
            getrlimit(Resource::RLIMIT_MEMLOCK),
        ) {
            (Ok(bytes), Ok((_, hard))) => Some(bytes.min(hard)),
            _ => Self::of_this_process(),
        };
        bytes.map_or(Self::Unknown, Self::Bytes)
    }

    /// In bytes.
    pub(crate) fn of_this_process() -> Option<u64> {
        let (soft, _) = getrlimit(Resource::RLIMIT_MEMLOCK).ok()?;
        Some(if soft == UNLIMITED || process::may_lock_any_amount() {
            UNLIMITED
        } else {
            soft
        })
    }
}

/// `RLIMIT_MEMLOCK`, in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Rlimit {
    pub soft: u64,
    pub hard: u64,
}

impl Rlimit {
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
