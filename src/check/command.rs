//! `check`: whether RDMA works where this process runs. It needs no hook, no root and no policy.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use clap::Args;

use super::facts::{Facts, Named, Witness};
use super::failure::Culprit;
use super::gpudirect::GpuDirect;
use super::here::{devices_here, gpus_here, launcher_here, why_no_device_here};
use super::omni_path::missing_omni_path_node;
use super::peers::{self, Offer, PeerOptions};
use super::report::{FailureLine, Report};
use super::selected::Naming;
use super::verdict::Verdict;
use crate::host::{Device, Fault, Status};
use crate::policy::{Requirement, Requirements};
use crate::selection::Groups;
use crate::variables::Variables;
use crate::{exec, output};

const USUAL_WORDS: &str = "ready,settings";

const EXAMPLES: &str = "\
Examples:
  rdma-hook check
  srun rdma-hook check ready,traffic,nccl --devices link=ib
  srun rdma-hook check --peers -- python train.py
  apptainer exec image.sif rdma-hook check -- python train.py";

/// Judge whether RDMA works for this job, here or between its nodes
#[derive(Args)]
#[command(after_help = words_and_examples())]
pub(crate) struct CheckArgs {
    /// What must hold, with commas between; ^WORD leaves one out
    #[arg(default_value = USUAL_WORDS)]
    words: Vec<String>,
    /// The devices that must work, as RDMA_VISIBLE_DEVICES would name them
    #[arg(long, value_name = "SELECTION")]
    devices: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// If all holds, print only warnings and become this command
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    peers: PeerOptions,
}

const STATUSES: &str =
    "The exit status is 0 or 1. With --peers, it is 75 on a node that is to blame.";

fn words_and_examples() -> String {
    let line = |(word, meaning)| format!("  {word:10} {meaning}\n");
    let words = String::from_iter(Requirement::glossary().into_iter().map(line));
    format!("Words:\n{words}\n{STATUSES}\n\n{EXAMPLES}")
}

impl CheckArgs {
    /// `groups` is called only for a selection that names a group.
    pub(crate) fn run(&self, groups: &dyn Fn() -> Groups) -> ExitCode {
        self.judge_and_tell(groups).unwrap_or_else(|error| {
            log::error!("{error:#}");
            ExitCode::FAILURE
        })
    }

    fn judge_and_tell(&self, groups: &dyn Fn() -> Groups) -> Result<ExitCode> {
        let variables = self.variables();
        let judged = self.judge(&variables, groups);
        if self.peers.peers {
            let offer = judged.map_or_else(
                |error| Offer::of_error(&error),
                |(report, offer)| offer.with_findings(&report),
            );
            return peers::run(&self.peers, offer, &variables, self.json, &self.command);
        }
        let (report, _) = judged?;
        if self.json && (self.command.is_empty() || !report.ok) {
            output::print(output::json(&report)?)?;
        } else if self.command.is_empty() {
            output::print(report.text())?;
        } else {
            // stdout is the command's, and may be a file that its reader will parse.
            for warning in &report.warnings {
                log::warn!("{}: {warning}", report.host);
            }
            for FailureLine { word, message, .. } in &report.failures {
                log::error!("{}: {word}: {message}", report.host);
            }
        }
        Ok(match report.ok {
            true => exec::become_command_like_env(&self.command),
            false => ExitCode::FAILURE,
        })
    }

    /// The offer is empty without `--peers`.
    fn judge(&self, variables: &Variables, groups: &dyn Fn() -> Groups) -> Result<(Report, Offer)> {
        let words = self.words()?;
        let (host, root) = (devices_here()?, File::open("/")?);
        let mut devices = Vec::from_iter(host.devices());
        devices.retain(|device| device.is_usable() && !host.manages_nvswitches(device));
        let launcher = launcher_here(variables);

        let mut warnings = Vec::new();
        let naming = Naming::of(self.devices.as_deref(), variables, groups, &mut warnings)?;
        let selected = naming
            .filter(|_| !devices.is_empty())
            .map(|it| it.devices_on(&host));
        let named = match &selected {
            Some(Ok(selected)) if self.devices.is_some() => Named::Outright(selected),
            Some(Ok(selected)) => Named::ByRequest(selected),
            _ => Named::Nothing,
        };
        let gpus = words
            .contains(&Requirement::Gpudirect)
            .then(|| gpus_here(&host));
        let gpu_direct = gpus
            .as_ref()
            .and_then(|gpus| GpuDirect::on_host(&host, gpus, true, &devices));
        let facts = Facts {
            named,
            gpu_direct: gpu_direct.as_ref(),
            ..Facts::here(&devices, variables, launcher, Witness::Probe(root.as_fd()))
        };
        let requirements = Requirements {
            own: words.clone(),
            ..Requirements::default()
        };
        let mut verdict = Verdict::on(&requirements, &facts);

        warnings.extend(missing_omni_path_node(&devices, Some(root.as_fd())));
        warnings.extend(host.devices().iter().filter_map(what_is_broken));
        if gpus.is_some_and(|gpus| gpus.is_empty()) {
            verdict
                .unjudged
                .insert(Requirement::Gpudirect, "there is no GPU here".to_owned());
        }
        if let Some(Err(error)) = &selected {
            let failure = Culprit::Job.because(format!("{error:#}"));
            verdict.failures.insert(Requirement::Device, failure);
        } else if devices.is_empty() {
            let failure = why_no_device_here(&host, launcher);
            let mut in_need = [Requirement::Device, Requirement::Traffic]
                .into_iter()
                .chain(Requirement::LIBRARIES);
            match in_need
                .find(|word| words.contains(word))
                .or(self.devices.as_ref().map(|_| Requirement::Device))
            {
                Some(word) => drop(verdict.failures.insert(word, failure)),
                None => warnings.push(failure.message),
            }
        }
        let offer = self
            .peers
            .peers
            .then(|| Offer::of(&facts, &verdict.libraries, &gpus_here(&host)));
        Ok((
            Report::of(words, &devices, verdict, warnings),
            offer.unwrap_or_default(),
        ))
    }

    fn words(&self) -> Result<BTreeSet<Requirement>> {
        let list = Requirements::parse(&self.words.join(","))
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
        Ok(words)
    }

    /// A command such as `/opt/venv/bin/python` has its libraries beside it, whatever `PATH` says.
    fn variables(&self) -> Variables {
        let mut variables = Variables::of_this_process();
        let program = self
            .command
            .first()
            .map(Path::new)
            .filter(|it| it.components().count() > 1);
        let program = program.and_then(|path| std::path::absolute(path).ok());
        if let Some(directory) = program.as_deref().and_then(Path::parent) {
            let path = format!("{}:{}", directory.display(), variables.value("PATH"));
            variables.set(b"PATH", path.as_bytes());
        }
        variables
    }
}

/// A container's sysfs often shows devices whose node it was never meant to have.
fn what_is_broken(device: &Device) -> Option<String> {
    matches!(device.status(), Status::Broken(fault) if fault != Fault::NoNode)
        .then(|| format!("{} is {}", device.label(), device.status()))
}
