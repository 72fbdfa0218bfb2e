//! `step`: the last step of a start. It is `check`, run in the container with the words and the
//! devices that the hook has left for it.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::host::Device;
use crate::logging::Log;
use crate::start::check::{Case, InSight, Stage, Verdict, devices_here};
use crate::start::decide::{Problem, refusal_among, warning_among};
use crate::start::request::Variables;
use crate::start::view::{ORDERS_FILE, Orders, SITE_LOG, STEP_DIRECTORY, TERMINATION_LOG};
use crate::{input_limits, sys};

/// As a `startContainer` hook, it runs while the runtime still holds descriptors of the host.
pub(crate) fn run(is_start_hook: bool, log: &mut Log) -> Result<()> {
    if is_start_hook {
        // crun 1.8 fails a start if a hook exits before it was sent the state.
        io::copy(&mut io::stdin(), &mut io::sink()).context("cannot read the state on stdin")?;
    }
    let directory = Path::new(STEP_DIRECTORY);
    let orders = input_limits::read_file(&directory.join(ORDERS_FILE), input_limits::JOB_CONFIG)
        .context("this command is for a container's start; run `rdma-hook check` instead")?;
    let orders: Orders = serde_json::from_slice(&orders)?;
    if is_start_hook && orders.is_before_command {
        return Ok(());
    }
    log.source_of_request.clone_from(&orders.source_of_request);
    log.termination_log = Some(directory.join(TERMINATION_LOG));
    if let Some(names) = &orders.log_names {
        log.to_syslog = true;
        log.file = Some(directory.join(SITE_LOG));
        log.names.clone_from(names);
    }
    let stage = if is_start_hook {
        leave_runtimes_reach(log)
    } else {
        Stage::Inside
    };

    let mut problems = judge(&orders, stage)?;
    if let Some(refusal) = refusal_among(&problems) {
        bail!(refusal.message);
    }
    problems.retain(|problem| !orders.already_said.contains(&problem.message));
    if let Some(warning) = warning_among(&problems) {
        log.warn(&warning);
    }
    Ok(())
}

/// After this, no link in the image can lead this process to a descriptor of the runtime's.
fn leave_runtimes_reach(log: &mut Log) -> Stage {
    // A runtime drops the warnings of a hook that succeeds.
    log.copy_to_caller();
    // The container's seccomp filter may deny what the kernel has.
    match sys::enter_landlock_domain() {
        Ok(()) => Stage::BesideRuntime,
        Err(_) => Stage::Outside,
    }
}

fn judge(orders: &Orders, stage: Stage) -> Result<Vec<Problem>> {
    if orders.nodes.is_empty() || orders.words.is_empty() {
        return Ok(Vec::new());
    }
    let host = devices_here()?;
    let nodes: HashSet<_> = orders.nodes.iter().map(String::as_str).collect();
    let given: Vec<_> = host
        .devices()
        .iter()
        .filter(|it| nodes.contains(it.verbs_name()))
        .collect();
    let mut variables = Variables::of_this_process();
    variables.fill_in(&orders.job_variables);
    let root = File::open("/")?;
    let mut case = Case {
        given: &given,
        gpu_direct: orders.gpu_direct.as_ref(),
        words: orders.words.for_count(given.len()),
        variables: &variables,
        in_sight: InSight::here(&root, stage),
    };
    case.in_sight.memlock = orders.memlock.or(case.in_sight.memlock);
    let verdict = match why_not_all_are_here(&given, nodes.len()) {
        Some(cause) => Verdict::impossible(cause, &orders.words),
        None => Verdict::on(&case),
    };
    Ok(verdict.problems(&case, &orders.words))
}

fn why_not_all_are_here(found: &[&Device], count_given: usize) -> Option<String> {
    if found.len() < count_given {
        let cause = "the container's /sys does not show the RDMA devices that it was given, so nothing can be judged; mount a sysfs there";
        return Some(cause.to_owned());
    }
    let lost = found.iter().find(|device| !device.is_usable())?;
    Some(format!(
        "{} was given, but in the container it is {}",
        lost.label(),
        lost.status()
    ))
}
