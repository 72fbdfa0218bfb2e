//! `precreate`: podman hands over the config before the runtime sees it. Devices that are written
//! into it last as long as the container does, also across `systemctl daemon-reload`.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result};

use super::workdir;
use crate::check::{Culprit, Failure};
use crate::host::Source;
use crate::logging::Log;
use crate::phrase::printable;
use crate::policy::LoadedPolicy;
use crate::process::OwnCall;
use crate::start::oci;
use crate::start::oci::Config;
use crate::start::pipeline::{ContainerSoFar, Decision, Start, asking};
use crate::start::request::StepCaller;
use crate::start::view::{Edits, FinishCall};
use crate::{input_limits, output, process};

/// The runtime that will start the container.
#[derive(Clone, Copy)]
pub(crate) enum Runtime<'a> {
    Runc,
    /// It may be crun. A relative path of the root directory starts at `bundle`.
    Other {
        bundle: &'a Path,
    },
}

pub(crate) fn run(policy_path: Option<&Path>, log: &mut Log) -> Result<()> {
    // podman shows only that a hook has failed.
    if process::stderr_is_null() {
        log.copy_to_caller();
    }
    let what = "the OCI config on stdin";
    let original = input_limits::read(std::io::stdin().lock(), input_limits::OCI_CONFIG, what)?;
    let loaded = asking::read_policy(policy_path, log);
    // podman names the root directory by an absolute path, and does not say which runtime it uses.
    let bundle = Path::new("/");
    let runtime = Runtime::Other { bundle };
    let edited = edit(&original, what, runtime, loaded, policy_path, log)?;
    output::print(edited.unwrap_or(original))
}

/// The edited OCI config, or `None` if it is to stay as it is. Errors call it `what`.
pub(crate) fn edit(
    original: &[u8],
    what: &str,
    runtime: Runtime,
    loaded: LoadedPolicy,
    policy_path: Option<&Path>,
    log: &mut Log,
) -> Result<Option<Vec<u8>>> {
    let invalid = format!("{what} is not valid");
    // A bundle can be run again, and what the hook added last time must not count as passed.
    let mut restored = oci::undo_edits(original);
    let variables =
        oci::variables(restored.as_deref().unwrap_or(original)).context(invalid.clone())?;
    if !variables.stale_answers().is_empty() {
        restored = Some(oci::without_answers(
            restored.as_deref().unwrap_or(original),
        )?);
    }
    let original = restored.as_deref().unwrap_or(original);

    if asking::is_unconcerned(&variables, &loaded, log) {
        return Ok(restored);
    }

    let config = Config::parse(original).context(invalid.clone())?;
    log.add_names([variables.slurm_job(), config.pod()].concat());
    if log.container_id.is_none() {
        log.container_id = config.likely_id();
    }
    let is_root = process::is_real_root();
    let Some(mut start) = asking::start_of(config.container(is_root), &variables, loaded, log)?
    else {
        return Ok(restored);
    };
    let new_step = (start.container.step_caller.is_none() && start.task.requirements().has_words())
        .then(|| step_caller_for(&config, runtime));
    if new_step.is_some() {
        start.container.step_caller.clone_from(&new_step);
    }

    let source = start.container.source_under_oci(&variables)?;
    let source = in_network_of(&config, source, log);
    let edited = start.serve(
        &source,
        ContainerSoFar::Config(&config),
        log,
        |_, decision| {
            if decision.leaves_it_alone {
                return Ok(original.to_vec());
            }
            let mut edits = edits_for(&start, decision, &OwnCall::new(policy_path)?);
            edits.step = new_step.filter(|_| decision.has_step);
            if !is_root {
                // A rootless runtime cannot set cgroup rules, and needs none.
                edits.rules.clear();
            }
            oci::apply_edits(original, &edits).context(invalid)
        },
    )?;
    Ok(Some(edited))
}

/// A start hook leaves the container's own start to the runtime, so that nothing about it changes.
fn step_caller_for(config: &Config, runtime: Runtime) -> StepCaller {
    let crun_may_fail = match runtime {
        Runtime::Runc => false,
        Runtime::Other { bundle } => workdir::may_be_closed(config, bundle),
    };
    if crun_may_fail || config.may_kill_start_hook() {
        StepCaller::Command
    } else {
        StepCaller::StartHook
    }
}

fn edits_for(start: &Start, decision: &Decision, own_call: &OwnCall) -> Edits {
    let mut finish = FinishCall::showing_only(own_call, &decision.view, start.task.scope());
    // Only `finish` can see whether the image has a libibverbs.
    if let Some(Failure { culprit, message }) = &decision.no_device {
        finish
            .args
            .push(format!("--no-device={}", printable(message)));
        if *culprit == Culprit::Node {
            finish.args.push("--node-at-fault".to_owned());
        }
    }
    Edits {
        memlock: decision.raised_memlock,
        variables: decision.variables(),
        finish: Some(finish),
        ..Edits::adding(&decision.view, &start.container.passed)
    }
}

/// Shows the host's devices as the container's network namespace will.
fn in_network_of(config: &Config, mut source: Source, log: &Log) -> Rc<Source> {
    let Some(network) = config.network() else {
        return Rc::new(source);
    };
    if config.has_own_sysfs()
        && let Err(error) = source.use_future_network(&network)
    {
        // The host's own view is then the best there is. `finish` drops the devices that the
        // container turns out not to have.
        log.warn(&format!("{error:#}"));
    }
    source.set_network(network);
    Rc::new(source)
}
