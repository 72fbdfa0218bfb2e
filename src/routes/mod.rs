//! The ways in which a container engine reaches the hook. Each file reads from top to bottom.

pub mod cdi;
pub mod enroot;
pub mod finish;
mod oci_hook;
pub mod precreate;
pub mod prestart;
pub mod wrapper;

use std::path::Path;

use anyhow::Result;

use crate::decide::{Policy, Request, Variables};
use crate::logging::Log;
use crate::policy_file;

/// From here on, the policy's `log_file` gets what is logged.
fn load_policy(policy_path: Option<&Path>, log: &mut Log) -> Result<Policy> {
    let policy = policy_file::load(policy_path)?;
    log.file.clone_from(&policy.log_file);
    Ok(policy)
}

/// `None` if the container asks for nothing. The policy is not read then, so that a broken one
/// cannot stop it.
fn request_and_policy(
    variables: &Variables,
    policy_path: Option<&Path>,
    log: &mut Log,
) -> Result<Option<(Request, Policy)>> {
    let Some(request) = variables.request().transpose() else {
        return Ok(None);
    };
    // The policy comes first, so that the error for a bad request reaches its log file.
    let policy = load_policy(policy_path, log)?;
    Ok(Some((request?, policy)))
}
