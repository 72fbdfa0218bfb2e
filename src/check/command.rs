//! `check`: whether RDMA works where this process runs. It needs no hook, no root and no policy.
//! `docs/requirements.md` documents the JSON; its fields are a promise.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsFd;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use serde::Serialize;

use super::facts::{Facts, Witness};
use super::gid::best_port;
use super::gpudirect::GpuDirect;
use super::here::{devices_here, gpus_here, launcher_here, why_no_device_here};
use super::omni_path::missing_omni_path_node;
use super::verdict::Verdict;
use crate::host::{Fault, Port, Status};
use crate::phrase::{joined, printable};
use crate::policy::{Requirement, Requirements};
use crate::variables::Variables;
use crate::{exec, output};

const USUAL_WORDS: &str = "ready,settings";

/// Judge whether RDMA works here: for this user, with these variables, limits and libraries
#[derive(Args)]
#[command(after_help = "\
Examples:
  rdma-hook check
  srun rdma-hook check ready,traffic
  apptainer exec image.sif rdma-hook check -- python train.py")]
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
    failures: Vec<FailureLine>,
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
struct FailureLine {
    word: Requirement,
    message: String,
}

impl CheckArgs {
    pub(crate) fn run(&self) -> ExitCode {
        judge_and_report(self).unwrap_or_else(|error| {
            log::error!("{error:#}");
            ExitCode::FAILURE
        })
    }
}

fn judge_and_report(args: &CheckArgs) -> Result<ExitCode> {
    let list = Requirements::parse(&args.words.join(","))
        .map_err(|error| anyhow!("{error}. A command goes after --"))?;
    let words = if list.own.is_empty() && !list.waived.is_empty() {
        &Requirement::parse_list(USUAL_WORDS)? - &list.waived
    } else {
        list.own
    };
    ensure!(
        !words.is_empty(),
        "no word is given; write one such as ready, or leave the argument out"
    );
    let report = Report::of(words)?;
    if report.ok && !args.command.is_empty() {
        return Ok(exec::become_command_like_env(&args.command));
    }

    if args.json {
        output::print(output::json(&report)?)?;
    } else if args.command.is_empty() {
        output::print(report.text())?;
    } else {
        // stdout is the command's, and may be a file that its reader will parse.
        for FailureLine { word, message } in &report.failures {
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
        let (variables, root) = (Variables::of_this_process(), File::open("/")?);
        let launcher = launcher_here(&variables);
        let facts = Facts {
            gpu_direct: gpu_direct.as_ref(),
            ..Facts::here(&given, &variables, launcher, Witness::Probe(root.as_fd()))
        };
        let mut verdict = Verdict::on(
            &Requirements {
                own: words.clone(),
                ..Requirements::default()
            },
            &facts,
        );

        let mut warnings = Vec::from_iter(verdict.warnings.drain(..).map(|(_, text)| text));
        warnings.extend(verdict.what_is_not_judged());
        warnings.extend(missing_omni_path_node(&given, Some(root.as_fd())));
        // A container's sysfs often shows devices whose node it was never meant to have.
        for device in host.devices() {
            if matches!(device.status(), Status::Broken(fault) if fault != Fault::NoNode) {
                warnings.push(format!("{} is {}", device.label(), device.status()));
            }
        }
        if gpus.is_some_and(|gpus| gpus.is_empty()) {
            warnings.push("there is no GPU here, so \"gpudirect\" has nothing to judge".to_owned());
        }
        if given.is_empty() {
            let failure = why_no_device_here(&host, launcher);
            match [Requirement::Device, Requirement::Traffic]
                .iter()
                .find(|word| words.contains(word))
            {
                Some(&word) => drop(verdict.failures.insert(word, failure)),
                None => warnings.push(failure.message),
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
            .map(|(word, failure)| FailureLine {
                word,
                message: failure.message,
            })
            .collect();
        Ok(Self {
            ok: failures.is_empty(),
            words,
            devices,
            failures,
            warnings,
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
        for FailureLine { word, message } in &self.failures {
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
