//! `doctor`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use crate::doctor::report::Report;
use crate::doctor::{Severity, devices, setup};
use crate::policy::Policy;
use crate::{cli, output};

pub fn run(args: &cli::Report, config: Option<&Path>) -> Result<ExitCode> {
    let inventory = super::full_inventory(args.snapshot.as_deref())?;
    let is_live = args.snapshot.is_none();
    let mut findings = Vec::new();
    let mut not_run = Vec::new();

    // This machine's policy says nothing about the host that a snapshot came from.
    let policy = if is_live || config.is_some() {
        Policy::load(config)
    } else {
        Ok(Policy::default())
    };
    let policy = policy.unwrap_or_else(|error| {
        let remedy = "correct the file: until then no container that asks for a device starts";
        findings.push(Severity::Error.finding("config", format!("{error:#}"), remedy));
        Policy::default()
    });
    findings.extend(devices::check(&inventory, &policy)?);
    if is_live {
        findings.extend(setup::check(&inventory, &policy)?);
    } else {
        not_run.extend(config.is_none().then_some("config"));
        not_run.extend(setup::CHECKS);
    }

    findings.sort_by_key(|finding| finding.severity);
    let ok = findings
        .iter()
        .all(|finding| finding.severity != Severity::Error);
    let report = Report {
        ok,
        findings: &findings,
        not_run: &not_run,
    };
    output::print(if args.json {
        report.json()?
    } else {
        report.text(super::wants_colour())
    })?;
    Ok(if ok {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
