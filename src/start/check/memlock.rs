//! `memlock`: the container may lock enough memory to register its buffers.

use crate::start::request::Variables;

/// What `memlock` requires, in bytes.
pub(crate) const ENOUGH_MEMLOCK: u64 = 1 << 30;

const FOR_A_JOB: &str = "set LimitMEMLOCK=infinity for slurmd and PropagateResourceLimitsExcept=MEMLOCK \
    in slurm.conf, or run `ulimit -l unlimited` before srun";
const FOR_OTHERS: &str = "under enroot or Apptainer, run `ulimit -l unlimited` first; under podman \
    or Docker, add --ulimit memlock=-1; or set memlock = \"unlimited\" in the policy, which serves \
    every OCI engine that is not rootless";

pub(crate) fn low_memlock(limit: u64, variables: &Variables) -> Option<String> {
    let remedy = if variables.is_in_slurm_job() {
        FOR_A_JOB
    } else {
        FOR_OTHERS
    };
    let kib = limit / 1024;
    (limit < ENOUGH_MEMLOCK)
        .then(|| format!("the job can lock only {kib} KiB, less than 1 GiB; {remedy}"))
}
