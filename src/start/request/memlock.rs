//! How much memory a container may lock, and raising that.

use crate::process::{self, Rlimit};
use crate::variables::{SLURM_MEMLOCK, Variables};

/// Slurm sets a task's limit after enroot's hooks have run, and announces that in a variable.
pub(crate) fn memlock_of_tasks(variables: &Variables) -> Option<Rlimit> {
    // A leading U marks a limit that the user has asked for with --propagate.
    let announced = variables.value(SLURM_MEMLOCK).trim_start_matches('U');
    let (announced, hard) = (
        announced.parse::<u64>().ok()?,
        process::memlock_limit()?.hard,
    );
    Some(Rlimit {
        soft: announced.min(hard),
        hard,
    })
}

/// `None` if the container's limit is that high already, or if its engine cannot set it. The
/// engine has started this process too, so a container without a limit inherits this one's.
pub(crate) fn raised_memlock(own: Option<Rlimit>, wanted: u64) -> Option<Rlimit> {
    let engines = process::memlock_limit()?;
    let current = own.unwrap_or(engines);
    let is_possible = wanted <= engines.hard || process::may_raise_limits();
    (current.soft < wanted && is_possible).then_some(Rlimit {
        soft: wanted,
        hard: current.hard.max(wanted),
    })
}
