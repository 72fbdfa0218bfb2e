//! `memlock`: the job may lock enough memory to register its buffers.

use super::facts::Launcher;
use super::failure::{Culprit, Failure};
use crate::policy::UNLIMITED;
use crate::process::Rlimit;

/// What `memlock` requires, in bytes.
pub(crate) const ENOUGH_MEMLOCK: u64 = 1 << 30;

pub(crate) fn low_memlock(limit: Rlimit, launcher: Launcher) -> Option<Failure> {
    if limit.soft >= ENOUGH_MEMLOCK {
        return None;
    }
    let amount = match limit.soft / 1024 {
        kib if kib > 0 && kib % 1024 == 0 => format!("{} MiB", kib / 1024),
        kib => format!("{kib} KiB"),
    };
    let (culprit, remedy) = remedy_for(limit, launcher);
    Some(culprit.because(format!(
        "this job can lock only {amount} of memory, and RDMA needs 1 GiB; {remedy}"
    )))
}

/// A user can raise a limit only as far as the hard one.
fn remedy_for(limit: Rlimit, launcher: Launcher) -> (Culprit, String) {
    let may_raise = limit.hard >= ENOUGH_MEMLOCK;
    let ulimit = match limit.hard {
        UNLIMITED => "`ulimit -l unlimited`".to_owned(),
        bytes => format!("`ulimit -l {}`", bytes / 1024),
    };
    let (culprit, remedy) = match launcher {
        Launcher::Shell if may_raise => return (Culprit::Job, format!("run {ulimit} first")),
        Launcher::Slurm if may_raise => {
            let remedy = format!(
                "run {ulimit} before srun, or have PropagateResourceLimitsExcept=MEMLOCK set in slurm.conf"
            );
            return (Culprit::Job, remedy);
        }
        Launcher::Shell => (
            Culprit::Node,
            "`ulimit -l unlimited` cannot pass the hard limit, so raise memlock in \
             /etc/security/limits.conf and log in again",
        ),
        Launcher::Slurm => (
            Culprit::Node,
            "set LimitMEMLOCK=infinity for slurmd, and PropagateResourceLimitsExcept=MEMLOCK in slurm.conf",
        ),
        Launcher::Engine => (Culprit::Job, "add --ulimit memlock=-1"),
        Launcher::RootlessEngine => (
            Culprit::Job,
            "add --ulimit memlock=-1, in a shell whose `ulimit -Hl` is unlimited",
        ),
        Launcher::Kubernetes => (
            Culprit::Node,
            "set memlock = \"unlimited\" in rdma-hook's policy",
        ),
    };
    (culprit, remedy.to_owned())
}
