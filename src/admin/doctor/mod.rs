//! `doctor`: what would go wrong on a host.

mod devices;
mod finding;
mod report;
mod setup;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::table::Colour;
use crate::cli::ReportArgs;
use crate::decide::Policy;
use crate::{output, policy_file};
use finding::{Finding, Severity};
use report::Diagnosis;

pub fn run(args: &ReportArgs, policy_path: Option<&Path>) -> Result<ExitCode> {
    let host = super::host_in(args.snapshot.as_deref())?;
    let is_live = args.snapshot.is_none();
    let mut findings = Vec::new();
    let mut not_run = Vec::new();

    let mut policy = Policy::default();
    // This machine's policy says nothing about the host that a snapshot came from.
    if is_live || policy_path.is_some() {
        match policy_file::load(policy_path) {
            Ok(loaded) => policy = loaded,
            Err(error) => findings.push(broken_policy(&error)),
        }
    } else {
        not_run.push("config");
    }

    findings.extend(devices::check(&host, &policy)?);
    if is_live {
        findings.extend(setup::check(&host, &policy)?);
    } else {
        not_run.extend(setup::CHECKS);
    }

    let diagnosis = Diagnosis::new(findings, not_run);
    if args.json {
        output::print(output::json(&diagnosis)?)?;
    } else {
        output::print(diagnosis.text(Colour::is_wanted()))?;
    }
    Ok(if diagnosis.ok {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn broken_policy(error: &anyhow::Error) -> Finding {
    let remedy = "correct the file: until then no container that asks for a device starts";
    Severity::Error.finding("config", format!("{error:#}"), remedy)
}
