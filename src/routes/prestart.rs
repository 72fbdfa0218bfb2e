//! `prestart`: the OCI hook that does everything while the container is being created. The runtime
//! has made the container's mounts and cgroup by then, but has not changed its root.

use std::path::Path;

use anyhow::Result;

use super::oci_hook::Invocation;
use crate::logging::Log;
use crate::process;

pub fn run(policy_path: Option<&Path>, log: &mut Log) -> Result<()> {
    let invocation = Invocation::from_stdin(log)?;
    let variables = invocation.variables()?;
    let Some((request, policy)) = super::request_and_policy(&variables, policy_path, log)? else {
        return Ok(());
    };

    let oci_config = invocation.config()?;
    let is_root = process::is_real_root();
    let container = oci_config.container(is_root);
    // A rootless runtime cannot have set a device filter, and its hook cannot change one.
    let inside = if is_root && policy.may_add(container.runtime) {
        invocation.enter_with_cgroup(&oci_config)?
    } else {
        invocation.enter(&oci_config)?
    };
    inside.serve(&container, &request, &policy, log)?;
    Ok(())
}
