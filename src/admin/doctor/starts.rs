//! Whether jobs would start here, asked of the code that decides and judges a real start.

use anyhow::Result;

use super::check::{Check, Severity};
use super::finding::Finding;
use super::meant::Selected;
use crate::admin::similar::network_devices;
use crate::check::{Culprit, Facts, Failure, GpuDirect, Launcher, Named, Verdict, Witness};
use crate::host::{Device, Host, Reach, Status};
use crate::policy::{Enforce, Policy, Requirement, Requirements};
use crate::selection::Selection;
use crate::start::decide::{ProblemKind, missing_hardware};
use crate::start::pipeline::{ContainerSoFar, Decision, Start};
use crate::start::request::{Container, Platform, Request};
use crate::variables::Variables;

const REFUSED: &str = "a job that gets the policy's \"default\" would be refused";

pub(super) fn check(host: &Host, policy: &Policy) -> Result<Option<Finding>> {
    match refused_default(host, policy)? {
        Some(finding) if finding.severity == Severity::Error => Ok(Some(finding)),
        in_dry_run => Ok(nothing_works(host, policy)?.or(in_dry_run)),
    }
}

/// For a job on several nodes that has all of this one, and an image that works.
fn refused_default(host: &Host, policy: &Policy) -> Result<Option<Finding>> {
    let container = Container::new(Platform::Enroot, false);
    let Some(request) = Request::of(&Variables::default(), policy, &container)? else {
        return Ok(None);
    };
    let start = Start::for_request(container, policy.clone(), request);
    let mut decision = Decision::of(&start, host, ContainerSoFar::Imagined)?;
    let problem = decision.refusing_problem();
    if let Some(problem) = problem.filter(|it| it.kind == ProblemKind::NotAllowed) {
        let remedy = "until the two keys agree, no container starts without a variable";
        return Ok(Some(Finding {
            is_policys_fault: true,
            ..Check::Default.finding(&problem.message, remedy)
        }));
    }
    if policy.leaves_devices_to_plugin() {
        return Ok(None);
    }
    if let Some(problem) = problem {
        return Ok(Some(
            Check::Default.finding_of(&format!("{REFUSED}: {}", problem.message)),
        ));
    }

    if decision.given_devices().into_iter().any(has_unrecorded_gid) {
        decision.failures.remove(&Requirement::Gid);
    }
    let mut failures = decision.failures.values();
    let failure = failures.find(|it| it.culprit == Culprit::Node);
    Ok(failure.map(|failure| match policy.enforce {
        Enforce::Never => Check::Default
            .finding_of(&format!("but for the dry run, {REFUSED}: {failure}"))
            .with_severity(Severity::Warning),
        _ => Check::Default.finding_of(&format!("{REFUSED}: {failure}")),
    }))
}

/// A job can choose its devices, so this is certain only if no single one would do.
fn nothing_works(host: &Host, policy: &Policy) -> Result<Option<Finding>> {
    let all = Selection::all();
    let offered = Selected::by(vec![policy.default.as_ref().unwrap_or(&all)], host, policy)?;
    let mut devices = network_devices(host);
    devices.retain(|device| offered.has(device));
    let works = |device: &&Device| match device.status() {
        // A snapshot need not have the ports.
        Status::Usable if device.ports().known().is_some_and(<[_]>::is_empty) => true,
        Status::Usable => first_failure(&[device], host, policy).is_none(),
        // It may well work where it is.
        Status::Held | Status::Denied => true,
        Status::Broken(_) => false,
    };
    if devices.iter().any(works) {
        return Ok(None);
    }

    let usable = Vec::from_iter(devices.iter().copied().filter(|it| it.is_usable()));
    let cause = match (first_failure(&usable, host, policy), devices.first()) {
        (Some(failure), _) => Some(failure.message),
        (None, Some(device)) => Some(format!("{} is {}", device.label(), device.status())),
        // That has a finding of its own.
        (None, None) if host.lacks_uverbs_module() => None,
        (None, None)
            if host
                .cards_without_device()
                .any(|it| offered.may_include(it)) =>
        {
            missing_hardware(host)
        }
        (None, None) => None,
    };
    Ok(cause.map(|cause| {
        Check::NothingWorks.finding(
            format!("no RDMA device would work for a job: {cause}"),
            "if this node needs no RDMA, set default = \"none\" in its policy",
        )
    }))
}

/// Of the words that only the node decides.
fn first_failure(devices: &[&Device], host: &Host, policy: &Policy) -> Option<Failure> {
    let is_enforced = |word| policy.require.contains(&word) && policy.enforce != Enforce::Never;
    let mut requirements = Requirements::default();
    requirements.own.insert(Requirement::Active);
    // A pod's VF gets its address only in the pod.
    if is_enforced(Requirement::Gid)
        && !policy.leaves_devices_to_plugin()
        && !devices.iter().copied().any(has_unrecorded_gid)
    {
        requirements.own.insert(Requirement::Gid);
    }
    let mut gpu_direct = None;
    if is_enforced(Requirement::Gpudirect) {
        requirements.own.insert(Requirement::Gpudirect);
        let gpus = Vec::from_iter(host.gpus().iter().map(|gpu| gpu.function.clone()));
        gpu_direct = GpuDirect::on_host(host, &gpus, true, devices);
    }
    let facts = Facts {
        devices,
        named: Named::Outright(devices),
        closed_devices: Vec::new(),
        variables: &Variables::default(),
        launcher: Launcher::Shell,
        witness: Witness::None,
        memlock: Err("that takes a real container"),
        is_connected: true,
        gpu_direct: gpu_direct.as_ref(),
    };
    Verdict::on(&requirements, &facts)
        .failures
        .into_values()
        .next()
}

/// An older snapshot does not say whether an interface has the address of a link-local GID.
fn has_unrecorded_gid(device: &Device) -> bool {
    let ports = device.ports().or_empty().iter().filter(|it| it.is_roce());
    let mut gids = ports.map(|port| port.gid().known());
    !device.source().is_live()
        && gids.any(|gid| {
            gid.is_none_or(|it| it.reach == Reach::LinkLocal && it.roce_version.is_none())
        })
}
