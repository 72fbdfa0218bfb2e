//! `doctor`: what would go wrong on a host.

mod check;
mod container;
mod daemons;
mod devices;
mod expectations;
mod finding;
mod health;
mod live_host;
mod policy;
mod report;
mod slow;
mod topology;
mod user_files;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::snapshot;
use super::table::Colour;
use crate::cli::admin::DoctorArgs;
use crate::host::Host;
use crate::output;
use crate::policy::{LoadedPolicy, Policy};
pub(crate) use check::{Check, Severity};
use finding::Finding;
use report::Diagnosis;

pub(crate) fn run(args: &DoctorArgs, policy_path: Option<&Path>) -> Result<ExitCode> {
    // Run in a job, it still judges the whole node.
    let mut host = match &args.report.snapshot {
        Some(path) => snapshot::load(path)?,
        None => Host::this_machine()?,
    };
    let is_live = args.report.snapshot.is_none();
    let mut findings = Vec::new();
    let mut not_run = Vec::new();

    let mut policy = Policy::default();
    // This machine's policy says nothing about the host that a snapshot came from.
    if is_live || policy_path.is_some() {
        let loaded = LoadedPolicy::of(policy_path);
        match &loaded.fault {
            None => policy = loaded.policy,
            Some(fault) => findings.push(policy::broken(fault)),
        }
    } else {
        not_run.push(Check::Config);
    }

    findings.extend(check_host(&mut host, &policy, &mut not_run)?);
    if is_live {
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

    if args.health {
        health::keep_what_hurts(&mut findings, &host, &policy)?;
    }
    let diagnosis = Diagnosis::new(findings, not_run);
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
    findings.extend(policy::check(host, policy)?);
    findings.extend(devices::check(host, policy)?);
    findings.extend(slow::check(host, not_run));
    Ok(findings)
}
