//! Whether Docker and containerd will run the wrapper, as their configuration stands.

use std::path::Path;

use super::finding::Finding;
use super::finding::Severity::{Error, Warning};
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
        findings.push(Warning.finding(
            "runtime-order",
            "the policy's \"runtime\" puts NVIDIA's runtime inside the wrapper, which cannot see \
             the devices that it adds",
            "take that key out, have the engine run NVIDIA's runtime, and put rdma-hook-runtime \
             first in that one's `runtimes`",
        ));
    }
    has_wrapper
}

fn check_daemon(daemon: Daemon, findings: &mut Vec<Finding>) -> bool {
    let install = format!("run `rdma-hook install {}`", daemon.name());
    let setting = match daemon.setting(daemon.usual_config()) {
        Ok(setting) => setting,
        // A file that only root can read, or that is nothing to us, is no finding.
        Err(error) => {
            let config = daemon.usual_config();
            let is_ours = contains(&content_of(config), "rdma-hook")
                || config.with_added_extension("rdma-hook").exists();
            if is_ours {
                let remedy = format!(
                    "see that {} is on PATH, and correct the file",
                    daemon.name()
                );
                findings.push(Warning.finding("engine-config", format!("{error:#}"), remedy));
            }
            return is_ours;
        }
    };
    if let Some(fault) = setting.fault {
        findings.push(Warning.finding("engine-config", fault, &install));
    }
    let inside_nvidias = setting.nvidia.as_deref().and_then(nvidia::wrapper_of);
    let wrapper = setting.wrapper.or(inside_nvidias);
    if let Some(program) = wrapper.as_deref().map(Path::new)
        && program.is_absolute()
        && !program.exists()
    {
        findings.push(Error.finding(
            "engine-config",
            format!(
                "{} is set to run {}, which does not exist",
                daemon.name(),
                program.display()
            ),
            format!(
                "run `rdma-hook uninstall {}`, and install again",
                daemon.name()
            ),
        ));
    }
    wrapper.is_some()
}
