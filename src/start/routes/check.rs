//! `check`: whether RDMA works where this process runs. It needs no hook, no root and no policy.
//! `docs/requirements.md` documents the JSON; its fields are a promise.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use serde::Serialize;

use crate::host::{Fault, Port, Status};
use crate::phrase::{joined, printable};
use crate::policy::{Requirement, WordList};
use crate::start::check::{
    Case, GpuDirect, InSight, Stage, Verdict, best_port, devices_here, gpus_here,
    why_no_device_here,
};
use crate::start::request::Variables;
use crate::{output, process};

const USUAL_WORDS: &str = "ready,settings";

#[derive(Args, Debug, PartialEq)]
pub(crate) struct CheckArgs {
    /// What must hold: device, active, gid, library, memlock (or ready for these), settings, traffic,
    /// gpudirect; ^WORD leaves one out
    #[arg(default_value = USUAL_WORDS)]
    words: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// If all holds, print nothing and become this command
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

#[derive(Serialize)]
struct Report {
    ok: bool,
    words: BTreeSet<Requirement>,
    devices: Vec<DeviceLine>,
    failures: Vec<Failure>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct DeviceLine {
    name: String,
    address: String,
    /// Its port, and what it has been seen to do.
    facts: Vec<String>,
}

#[derive(Serialize)]
struct Failure {
    word: Requirement,
    message: String,
}

pub(crate) fn run(args: &CheckArgs) -> Result<ExitCode> {
    let list = WordList::parse(&args.words.join(","))
        .map_err(|error| anyhow!("{error}. A command goes after --"))?;
    let words = if list.required.is_empty() && !list.waived.is_empty() {
        &Requirement::parse_list(USUAL_WORDS)? - &list.waived
    } else {
        list.required
    };
    ensure!(
        !words.is_empty(),
        "no word is given; write one such as ready, or leave the argument out"
    );
    let report = Report::of(words)?;
    if report.ok && !args.command.is_empty() {
        return Ok(process::become_command(&args.command));
    }

    if args.json {
        output::print(output::json(&report)?)?;
    } else if args.command.is_empty() {
        output::print(report.text())?;
    } else {
        // stdout is the command's, and may be a file that its reader will parse.
        for Failure { word, message } in &report.failures {
            log::error!("{word}: {message}");
        }
    }
    Ok(if report.ok {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

impl Report {
    fn of(words: BTreeSet<Requirement>) -> Result<Self> {
        let host = devices_here()?;
        let mut given = Vec::from_iter(host.devices());
        given.retain(|device| device.is_usable() && !host.manages_nvswitches(device));
        let gpus = words
            .contains(&Requirement::Gpudirect)
            .then(|| gpus_here(&host));
        let gpu_direct = gpus
            .as_ref()
            .and_then(|gpus| GpuDirect::on_host(&host, gpus, true, &given));
        let mut verdict = Verdict::on(&Case {
            gpu_direct: gpu_direct.as_ref(),
            given: &given,
            words: words.clone(),
            variables: &Variables::of_this_process(),
            in_sight: InSight::here(&File::open("/")?, Stage::Inside),
        });
        // A container's sysfs often shows devices whose node it was never meant to have.
        for device in host.devices() {
            if matches!(device.status(), Status::Broken(fault) if fault != Fault::NoNode) {
                verdict
                    .warnings
                    .push(format!("{} is {}", device.label(), device.status()));
            }
        }
        if gpus.is_some_and(|gpus| gpus.is_empty()) {
            verdict
                .warnings
                .push("there is no GPU here, so \"gpudirect\" has nothing to judge".to_owned());
        }
        if given.is_empty() {
            let cause = why_no_device_here(&host);
            match [Requirement::Device, Requirement::Traffic]
                .iter()
                .find(|word| words.contains(word))
            {
                Some(&word) => drop(verdict.failures.insert(word, cause)),
                None => verdict.warnings.push(cause),
            }
        }

        let mut devices = Vec::new();
        for device in given {
            let mut facts = Vec::from_iter(best_port(device).map(port_text));
            facts.extend(verdict.proofs.remove(&device.index).unwrap_or_default());
            devices.push(DeviceLine {
                name: device.name().unwrap_or_default().to_owned(),
                address: device.function.address().to_owned(),
                facts,
            });
        }
        let failures = verdict.failures.into_iter();
        let failures: Vec<_> = failures
            .map(|(word, message)| Failure { word, message })
            .collect();
        Ok(Self {
            ok: failures.is_empty(),
            words,
            devices,
            failures,
            warnings: verdict.warnings,
        })
    }

    fn text(&self) -> String {
        let mut lines = Vec::new();
        for DeviceLine {
            name,
            address,
            facts,
        } in &self.devices
        {
            lines.push(format!("{name} ({address}): {}", facts.join("; ")));
        }
        lines.extend(self.warnings.iter().map(|it| format!("warning: {it}")));
        for Failure { word, message } in &self.failures {
            lines.push(format!("FAILED {word}: {message}"));
        }
        if self.ok {
            lines.push(format!("ok: {}", joined(&self.words, ", ")));
        }
        lines.iter().map(|line| printable(line) + "\n").collect()
    }
}

/// `port 1, ethernet, active, 100 Gb/s, GID index 3`
fn port_text(port: &Port) -> String {
    let mut facts = vec![format!("port {}", port.number)];
    facts.extend(port.link().known().map(|link| link.name().to_owned()));
    facts.extend(port.state().known().map(str::to_owned));
    facts.extend(port.gigabits().known().map(|rate| format!("{rate} Gb/s")));
    facts.extend(port.gid_index().map(|index| format!("GID index {index}")));
    facts.join(", ")
}
