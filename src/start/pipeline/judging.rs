//! A start is judged once: by the step if one will run, and else here, on what the hook can see.

use anyhow::Result;
use nix::errno::Errno;

use super::container_so_far::ContainerSoFar;
use super::decision::Decision;
use super::start::Start;
use crate::check::gpudirect::AWAITS_LIBRARY;
use crate::check::step::STEP_PROGRAM;
use crate::check::{
    ENOUGH_MEMLOCK, Facts, Failure, Findings, Named, Verdict, Witness, error_on_opening,
};
use crate::host::{Device, Host};
use crate::phrase::joined;
use crate::policy::Requirement;
use crate::process::{self, Rlimit};
use crate::start::apply::{CAN_RUN_STEPS, ContainerMounts, step_fits_file_size_limit};
use crate::start::request::{Container, Platform, StepCaller};

impl Start {
    pub(super) fn can_have_step(&self) -> bool {
        self.container.step_caller.is_some() && CAN_RUN_STEPS && step_fits_file_size_limit()
    }

    /// Whether a step that is put into the container will run, as far as the hook can tell.
    pub(super) fn expects_step_to_run(&self) -> bool {
        !matches!(&self.container.step_caller, Some(StepCaller::Rc(rc)) if rc.may_be_replaced)
    }
}

impl<'a> Decision<'a> {
    /// Decides which devices the container gets, and judges them unless another will. An error means
    /// that the task makes no sense on this host. A refusal is a decision too.
    pub(crate) fn of(start: &'a Start, host: &'a Host, so_far: ContainerSoFar) -> Result<Self> {
        let mut decision = Self::unjudged(start, host, so_far)?;
        let requirements = start.task.requirements();
        let is_left_to_step = decision.has_step && start.expects_step_to_run();
        if !requirements.has_words() || is_left_to_step || decision.refusal().is_some() {
            return Ok(decision);
        }

        let mut verdict = match so_far {
            ContainerSoFar::Mounts(mounts) => verdict_on_container(start, host, mounts, &decision)?,
            ContainerSoFar::Imagined => verdict_for_plan(start, &decision),
            // `finish` follows, and sees more. Only a lack of devices is certain already.
            ContainerSoFar::Config(_) => Verdict::default(),
        };
        if let Some(Failure { culprit, message }) = &decision.no_device {
            let message = format!("the container would get no RDMA device: {message}");
            verdict
                .failures
                .insert(Requirement::Device, culprit.because(message));
        }
        let findings = Findings::of(&verdict, requirements);
        if findings.refusal.is_some() || !matches!(so_far, ContainerSoFar::Config(_)) {
            decision.findings = findings;
        }
        decision.failures = verdict.failures;
        Ok(decision)
    }
}

fn verdict_on_container(
    start: &Start,
    host: &Host,
    mounts: &ContainerMounts,
    decision: &Decision,
) -> Result<Verdict> {
    let (container, devices) = (&start.container, decision.given_devices());
    let words = start.task.requirements().words_for(devices.len());
    let why_no_probe = why_no_step(start, decision);
    let mut facts = facts_without_container(start, decision, &devices);
    facts.witness = Witness::Files {
        root: mounts.root(),
        // enroot makes the user's mounts, and some of the site's, after its hooks.
        has_all_mounts: container.rootfs.is_none(),
        why_no_probe: &why_no_probe,
    };
    if words.contains(&Requirement::Device) {
        facts.closed_devices = closed_devices(container, &devices);
    }
    if words.contains(&Requirement::Memlock) {
        facts.memlock = lockable_memory(container, mounts, decision.raised_memlock)?;
    }
    // Docker 28 connects a container's network after its hooks.
    let addresses = &host.source.addresses;
    facts.is_connected = addresses.is_hooks_own() || !addresses.is_unconnected();
    Ok(Verdict::on(start.task.requirements(), &facts))
}

/// `plan` lists by itself the words that take a real container.
fn verdict_for_plan(start: &Start, decision: &Decision) -> Verdict {
    let devices = decision.given_devices();
    let mut verdict = Verdict::on(
        start.task.requirements(),
        &facts_without_container(start, decision, &devices),
    );
    verdict
        .unjudged
        .retain(|word, reason| *word == Requirement::Gpudirect && reason != AWAITS_LIBRARY);
    verdict
}

fn facts_without_container<'a>(
    start: &'a Start,
    decision: &'a Decision,
    devices: &'a [&'a Device],
) -> Facts<'a> {
    let variables = start.task.variables();
    Facts {
        devices,
        named: Named::of_start(&decision.own_devices),
        closed_devices: Vec::new(),
        variables,
        launcher: start.container.launcher(variables),
        witness: Witness::None,
        memlock: start.container.memlock.ok_or("that takes a real container"),
        is_connected: true,
        gpu_direct: decision.gpu_direct.as_ref(),
    }
}

/// With what the job's user can do about it.
fn why_no_step(start: &Start, decision: &Decision) -> String {
    let requirements = start.task.requirements();
    let words = joined(requirements.words_for(1), ",");
    if decision.given_devices().is_empty() {
        "the container has no RDMA device".to_owned()
    } else if decision.has_step {
        format!(
            "enroot's --rc, or rc() in its config, replaces the check in the container; call \
             `{STEP_PROGRAM} check {words}` from that script"
        )
    } else if CAN_RUN_STEPS && !step_fits_file_size_limit() {
        "the file-size limit leaves no room for the check in the container; raise `ulimit -f`"
            .to_owned()
    } else if CAN_RUN_STEPS && start.container.uses_cdi {
        "the container has not asked for the check inside it; add --device rdma-hook.io/hca=check"
            .to_owned()
    } else {
        format!(
            "no check runs in the container here; start the job with `rdma-hook check {words} --`"
        )
    }
}

fn closed_devices<'a>(container: &Container, devices: &[&'a Device]) -> Vec<&'a Device> {
    // The runtime gives the nodes that it makes an owner and a mode of its own.
    let is_hosts = |device: &&Device| !container.passed.made_to_order.contains(device.verbs_name());
    // Any other error may come from the hook's network or cgroup, which are not the container's.
    let is_closed = |device: &&Device| error_on_opening(device) == Some(Errno::EACCES);
    let try_each = || {
        devices
            .iter()
            .copied()
            .filter(is_hosts)
            .filter(is_closed)
            .collect()
    };
    match &container.user {
        Some(user) => process::as_user(user, try_each).unwrap_or_default(),
        None if container.platform == Platform::Enroot => try_each(),
        None => Vec::new(),
    }
}

/// The inner error says why that is not known.
fn lockable_memory(
    container: &Container,
    mounts: &ContainerMounts,
    raised: Option<Rlimit>,
) -> Result<Result<Rlimit, &'static str>> {
    let limit = match (raised.or(container.memlock), mounts.target()) {
        (Some(limit), _) => limit,
        (None, Some(target)) => target.memlock_limit()?,
        (None, None) => return Ok(process::lockable_memory()),
    };
    Ok(match container.is_memlock_lifted {
        Some(true) => Ok(Rlimit::NONE),
        None if limit.soft < ENOUGH_MEMLOCK => Err(
            "the limit is low, and only the job can tell whether it keeps CAP_IPC_LOCK; run `rdma-hook check memlock` in it",
        ),
        Some(false) | None => Ok(limit),
    })
}
