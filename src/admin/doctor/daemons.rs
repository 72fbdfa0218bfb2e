//! Whether Docker and containerd will run the wrapper, as their configuration stands.

use std::path::Path;

use super::check::{Check, Severity};
use super::finding::Finding;
use crate::admin::install::daemon::nvidia;
use crate::admin::install::{Daemon, contains, content_of};
use crate::policy::{Policy, WrappedProgram};

/// Returns whether one of them does.
pub(crate) fn check(policy: &Policy, findings: &mut Vec<Finding>) -> bool {
    let mut has_wrapper = false;
    for daemon in Daemon::ALL {
        has_wrapper |= check_daemon(daemon, findings);
    }
    if let WrappedProgram::Named(runtime) = &policy.runtime
        && nvidia::is_its_runtime(runtime)
    {
        findings.push(Check::RuntimeOrder.finding(
            "the policy's \"runtime\" puts NVIDIA's runtime inside the wrapper, which cannot see \
             the devices that it adds",
            "take that key out, have the engine run NVIDIA's runtime, and put rdma-hook-runtime \
             first in that one's `runtimes`",
        ));
    }
    has_wrapper
}

fn check_daemon(daemon: Daemon, findings: &mut Vec<Finding>) -> bool {
    let (name, config) = (daemon.name(), daemon.usual_config());
    let status = match daemon.status(config) {
        Ok(status) => status,
        // A file that only root can read, or that is nothing to us, is no finding.
        Err(error) => {
            let is_ours = contains(&content_of(config), "rdma-hook")
                || config.with_added_extension("rdma-hook").exists();
            if is_ours {
                let remedy = format!("see that {name} is on PATH, and correct the file");
                findings.push(Check::EngineConfig.finding(format!("{error:#}"), remedy));
            }
            return is_ours;
        }
    };
    if let Some(fault) = status.fault {
        let remedy = format!("run `rdma-hook install {name}`");
        findings.push(Check::EngineConfig.finding(fault, remedy));
    }
    let inside_nvidias = status.nvidia.as_deref().and_then(nvidia::wrapper_of);
    let wrapper = status.wrapper.or(inside_nvidias);
    if let Some(program) = &wrapper
        && program.starts_with('/')
        && !Path::new(program).exists()
    {
        let finding = Check::EngineConfig.finding(
            format!("{name} is set to run {program}, which does not exist"),
            format!("run `rdma-hook uninstall {name}`, and install again"),
        );
        findings.push(finding.with_severity(Severity::Error));
    }
    wrapper.is_some()
}
