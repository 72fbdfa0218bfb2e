//! What every route does first: finding out whether a container asks for anything, and what.

use std::path::Path;

use anyhow::{Result, bail};
use log::Level;

use super::start::{Start, Task};
use crate::start::logging::Log;
use crate::start::phrase::quote;
use crate::start::policy::{Grant, HasDefault, Policy, Reading};
use crate::start::request::{Container, MIN_DEVICES, Request, StepCaller, Variables};

/// From here on the log is as the policy says, even if another of its keys is wrong.
pub(crate) fn read_policy(policy_path: Option<&Path>, log: &mut Log) -> Reading {
    let reading = Reading::of(policy_path);
    log.file.clone_from(&reading.policy.log_file);
    log.level = reading.policy.log_level;
    reading
}

/// Whether there is surely nothing to do and nothing to log. Most containers end here, before the
/// rest of their config is parsed.
pub(crate) fn is_unconcerned(variables: &Variables, reading: &Reading, log: &Log) -> bool {
    !variables.mention_rdma()
        && reading.policy.default.is_none()
        && reading.fault_in_default().is_none()
        && reading.policy.misplaced_keys.is_empty()
        && !log.takes(Level::Info)
}

/// `None` if the container is to stay as it is.
pub(crate) fn start_of(
    container: Container,
    variables: &Variables,
    reading: Reading,
    log: &Log,
) -> Result<Option<Start>> {
    for key in &reading.policy.misplaced_keys {
        log.warn(&format!("the policy's {} stands below [groups], where it is a group and sets nothing; move it up", quote(key)));
    }
    if let Some(request) = Request::of(variables, &reading.policy, &container).transpose() {
        return Ok(Some(Start {
            policy: reading.whole()?,
            task: Task::Choose(request?),
            container,
        }));
    }
    if let Some(fault) = reading.fault_in_default()
        && container.is_covered_by_default(&reading.policy, variables)
    {
        let error = &fault.error;
        // The default may be there to keep devices from this very container.
        if fault.has_default == HasDefault::Yes || container.has_verbs_node() {
            bail!(
                "{error:#}; until that is corrected, no container starts that the policy's default might cover"
            );
        }
        log.warn(&format!(
            "{error:#}; the container has no RDMA device, and gets none"
        ));
    }
    // The NRI plugin has expected nodes that never came, or the policy has changed since. Without
    // its program, the start hook would fail.
    if matches!(container.step_caller, Some(StepCaller::StartHook { .. })) && !container.uses_cdi {
        return Ok(Some(Start {
            policy: Policy {
                grant: Grant::Never,
                ..Policy::default()
            },
            task: Task::Choose(Request::for_what_is_passed(&container)),
            container,
        }));
    }
    // The hook of a CDI spec counts and logs such a container.
    if !container.uses_cdi {
        if variables.has_minimum() {
            log.warn(&format!(
                "{MIN_DEVICES} is set, but the container makes no request, so nothing is counted; \
                 set RDMA_VISIBLE_DEVICES too, or use RDMA_REQUIRE=device"
            ));
        }
        log.info("no request; the container keeps what its runtime gives it");
    }
    Ok(None)
}
