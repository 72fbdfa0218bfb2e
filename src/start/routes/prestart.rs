//! `prestart`: the OCI hook that does everything while the container is being created. The runtime
//! has made the container's mounts and cgroup by then, but has not changed its root.

use std::path::Path;

use anyhow::Result;

use super::oci_hook::Invocation;
use crate::logging::Log;
use crate::policy::Grant;
use crate::process;
use crate::start::pipeline::asking;

pub(crate) fn run(no_grant: bool, policy_path: Option<&Path>, log: &mut Log) -> Result<()> {
    let mut loaded = asking::read_policy(policy_path, log);
    if no_grant {
        loaded.policy.grant = Grant::Never;
    }
    let invocation = Invocation::from_stdin(log)?;
    let variables = invocation.variables()?;
    // The NRI plugin adds this call only where it has seen something to do.
    if !no_grant && asking::is_unconcerned(&variables, &loaded, log) {
        return Ok(());
    }

    let config = invocation.config()?;
    log.add_names([variables.slurm_job(), config.pod()].concat());
    let Some(mut start) = asking::start_of(invocation.container(&config), &variables, loaded, log)?
    else {
        return Ok(());
    };
    if start.container.uses_cdi && !config.runs_prestart_after_finish() {
        start.task.leave_counting_to_next_run();
    }

    let source = start.container.source_under_oci(&variables)?;
    // A rootless runtime cannot have set a device filter, and its hook cannot change one.
    let inside = if process::is_real_root() && start.container.may_be_granted(&start.policy) {
        invocation.enter_with_cgroup(&config, source)?
    } else {
        invocation.enter(&config, source)?
    };
    start.serve_inside(&inside, log)?;
    Ok(())
}
