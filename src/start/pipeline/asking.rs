//! What every route does first: finding out whether a container asks for anything, and what.

use std::path::Path;

use anyhow::{Result, bail};
use log::Level;

use super::start::Start;
use crate::check::Culprit;
use crate::logging::Log;
use crate::phrase::quote;
use crate::policy::{Grant, HasDefault, LoadedPolicy, OnUnavailable};
use crate::start::request::{Container, Origin, Request};
use crate::variables::Variables;

/// From here on the log is as the policy says, even if another of its keys is wrong.
pub(crate) fn read_policy(policy_path: Option<&Path>, log: &mut Log) -> LoadedPolicy {
    let loaded = LoadedPolicy::of(policy_path);
    log.file.clone_from(&loaded.policy.log_file);
    log.level = loaded.policy.log_level;
    loaded
}

/// Whether there is surely nothing to do and nothing to log. Most containers end here, before the
/// rest of their config is parsed.
pub(crate) fn is_unconcerned(variables: &Variables, loaded: &LoadedPolicy, log: &Log) -> bool {
    !variables.mention_rdma()
        && loaded.policy.default.is_none()
        && loaded.policy.allow.is_all()
        && loaded.fault_in_default().is_none()
        && loaded.policy.misplaced_keys.is_empty()
        && !log.takes(Level::Info)
}

/// `None` if the container is to stay as it is.
pub(crate) fn start_of(
    mut container: Container,
    variables: &Variables,
    loaded: LoadedPolicy,
    log: &Log,
) -> Result<Option<Start>> {
    for key in &loaded.policy.misplaced_keys {
        log.warn(&format!("the policy's {} stands below [groups], where it is a group and sets nothing; move it up", quote(key)));
    }
    if let Some(request) = Request::of(variables, &loaded.policy, &container).transpose() {
        let mut policy = loaded.whole().map_err(Culprit::Node.for_error())?;
        let request = request.map_err(Culprit::Job.for_error())?;
        if request.origin == Origin::SiteAllow {
            container.is_only_capped = true;
            (policy.grant, policy.memlock) = (Grant::Never, None);
        }
        // Such a pod has named no device, and one that is held or broken may well be another's.
        if container.is_privileged_pod
            && !container.shows_allocation(variables)
            && !variables.has_selection()
        {
            policy.on_unavailable = OnUnavailable::Skip;
        }
        return Ok(Some(Start::for_request(container, policy, request)));
    }
    if let Some(fault) = loaded.fault_in_default()
        && container.is_covered_by_default(&loaded.policy, variables)
    {
        let error = &fault.error;
        // The default may be there to keep devices from this very container.
        if fault.has_default == HasDefault::Yes || container.has_verbs_node() {
            bail!(Culprit::Node.because(format!(
                "{error:#}; until that is corrected, no container starts that the policy's default might cover"
            )));
        }
        log.warn(&format!(
            "{error:#}; the container has no RDMA device, and gets none"
        ));
    }
    // The hook of a CDI spec counts and logs such a container.
    if !container.uses_cdi {
        log.info("no request; the container keeps what its runtime gives it");
    }
    Ok(None)
}
