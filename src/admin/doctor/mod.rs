//! `doctor`: what would go wrong on a host.

mod check;
mod container;
mod daemons;
mod devices;
mod expectations;
mod finding;
mod health;
mod live_host;
mod meant;
mod policy;
mod report;
mod slips;
mod slow;
mod starts;
pub(crate) mod topics;
mod topology;
mod user_files;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::table::Colour;
use super::{machine, snapshot};
use crate::cli::admin::DoctorArgs;
use crate::host::Host;
use crate::output;
use crate::policy::{Grant, LoadedPolicy, Policy};
pub(crate) use check::{Check, Severity};
pub(crate) use finding::Finding;
pub(crate) use meant::Selected;
pub(crate) use report::Diagnosis;

pub(crate) fn run(args: &DoctorArgs, policy_path: Option<&Path>) -> Result<ExitCode> {
    let (mut findings, mut not_run) = (Vec::new(), Vec::new());
    let (mut host, loaded) = match &args.report.snapshot {
        // This machine's policy says nothing about the host that a snapshot came from.
        Some(path) => {
            let snapshot = snapshot::load(path)?;
            let named = policy_path.map(|it| LoadedPolicy::of(Some(it)));
            (snapshot.host, named.or(snapshot.setup.policy()))
        }
        None => (machine::whole()?, Some(LoadedPolicy::of(policy_path))),
    };
    let mut policy = Policy::default();
    match loaded {
        None => not_run.push(Check::Config),
        Some(LoadedPolicy {
            fault: Some(fault), ..
        }) => findings.push(policy::broken(&fault)),
        Some(loaded) => policy = loaded.policy,
    }

    let is_live = args.report.snapshot.is_none();
    let on_host = is_live && !machine::is_plugins_pod();
    let as_enforced = Policy {
        grant: if is_live {
            grant_here(&policy)
        } else {
            policy.grant
        },
        ..policy.clone()
    };
    findings.extend(check_host(&mut host, &as_enforced, &mut not_run)?);
    if on_host {
        findings.extend(devices::denied(&Host::within_this_job()?));
        findings.extend(live_host::check(&host, &policy)?);
        if let Some(note) = container::note_if_inside(&host) {
            findings.retain(|finding| !container::HOST_CHECKS.contains(&finding.check));
            findings.push(note);
            not_run.extend(container::HOST_CHECKS);
        }
    } else {
        not_run.extend(live_host::CHECKS);
    }

    let mut diagnosis = match args.health {
        true => health_of(&findings, &host, &as_enforced)?,
        false => Diagnosis::new(findings),
    };
    diagnosis.not_run = not_run;
    if args.report.json {
        output::print(output::json(&diagnosis)?)?;
    } else {
        output::print(diagnosis.text(Colour::is_wanted()))?;
    }
    if !diagnosis.ok || (args.strict && diagnosis.has_warnings()) {
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}

/// The plugin's hook never adds a device, and enroot's always does, whatever the policy says.
pub(crate) fn grant_here(policy: &Policy) -> Grant {
    match policy.grant {
        _ if machine::is_plugins_pod() => Grant::Never,
        Grant::Never if live_host::serves_enroot() => Grant::Auto,
        grant => grant,
    }
}

/// What `doctor --health` says of the devices and the policy.
pub(crate) fn health_of_host(host: &mut Host, policy: &Policy) -> Result<Diagnosis> {
    let findings = check_host(host, policy, &mut Vec::new())?;
    health_of(&findings, host, policy)
}

/// What `doctor --health` makes of all findings.
pub(crate) fn health_of(findings: &[Finding], host: &Host, policy: &Policy) -> Result<Diagnosis> {
    Ok(Diagnosis::of_health(health::what_hurts(
        findings, host, policy,
    )?))
}

/// For each check that only the live host can answer, whether it finds a problem. Empty in a container.
pub(crate) fn live_answers(host: &Host, policy: &Policy) -> Result<Vec<(Check, bool)>> {
    if machine::is_plugins_pod() || container::note_if_inside(host).is_some() {
        return Ok(Vec::new());
    }
    let findings = live_host::check(host, policy)?;
    Ok(live_host::CHECKS
        .map(|check| (check, check.has_problem_among(&findings)))
        .into())
}

/// The checks of the devices and the policy. They do not depend on what is installed.
pub(crate) fn check_host(
    host: &mut Host,
    policy: &Policy,
    not_run: &mut Vec<Check>,
) -> Result<Vec<Finding>> {
    let mut findings = topology::check(host, policy);
    // The other checks must not fail on a topology file that has been reported.
    host.topology = host.own_topology().unwrap_or_default().into();
    findings.extend(expectations::check(host, policy)?);
    findings.extend(starts::check(host, policy)?);
    findings.extend(policy::check(host, policy)?);
    findings.extend(devices::check(host, policy)?);
    findings.extend(slow::check(host, not_run));
    Ok(findings)
}
