//! What a task brings to the meeting: the ports that its job will use, and how it will send from each.

use std::path::PathBuf;

use super::path::Path;
use crate::check::facts::Facts;
use crate::check::failure::Culprit;
use crate::check::libibverbs::Libibverbs;
use crate::check::libraries::{NcclSettings, Usage};
use crate::check::needed::Needed;
use crate::check::peers::wire::{Arrival, OwnFailure, Text};
use crate::check::report::Report;
use crate::host::{Function, Port};
use crate::policy::Requirement;
use crate::{input_limits, process};

/// No more of a task's own warnings are passed on.
const MOST_WARNINGS: usize = 32;

#[derive(Default)]
pub(crate) struct Offer {
    pub(in crate::check::peers) arrival: Arrival,
    /// One for each port of the arrival.
    pub(super) paths: Vec<Path>,
    pub(super) libibverbs: String,
    /// Where the job's programs look for what that needs.
    pub(super) directories: Vec<PathBuf>,
}

impl Offer {
    /// `usages` are those of the libraries that the words have asked.
    pub(crate) fn of(facts: &Facts, usages: &[Usage], gpus: &[Function]) -> Self {
        let settings = NcclSettings::of_job(facts).unwrap_or_default();
        let list = settings.devices();
        let devices = Needed::of(facts, &list).devices;
        let nccl = usages
            .iter()
            .find(|it| it.word == Requirement::Nccl && !it.ports.is_empty());
        let mut offer = Self::default();
        offer.arrival.gpus = gpus.iter().map(|it| it.address().into()).collect();
        offer.arrival.keeps_to_rails = settings.keeps_to_rails();

        let of_nccl = nccl.and_then(|it| it.libibverbs.clone());
        let needed = Facts {
            devices: &devices,
            ..facts.clone()
        };
        let of_loader = || {
            Some((
                Libibverbs::new(&needed, Vec::new())
                    .working()?
                    .asked_as
                    .clone(),
                Vec::new(),
            ))
        };
        let library = of_nccl.or_else(of_loader);
        for device in devices.iter().copied() {
            // Devices that are named outright count whatever NCCL's list says.
            let is_used = |port: &&Port| {
                port.is_in("active")
                    && (list.takes_port(device, port) || !list.takes_a_port_of(device))
            };
            for port in device.ports().or_empty().iter().filter(is_used) {
                let path = Path::of(device, port, nccl, &settings);
                let mut port_facts = path.facts(device, port);
                if library.is_none() {
                    port_facts.why_untried = Some("no libibverbs works here".into());
                }
                offer.arrival.ports.push(port_facts);
                offer.paths.push(path);
            }
        }
        if offer.paths.len() > input_limits::RANK_PORTS {
            let warning = format!(
                "only the first {} ports are tried; name fewer with --devices",
                input_limits::RANK_PORTS
            );
            offer.arrival.warnings.push(warning.into());
            offer.arrival.ports.truncate(input_limits::RANK_PORTS);
        }
        (offer.libibverbs, offer.directories) = library.unwrap_or_default();
        offer
    }

    /// For a task that could not even judge its words. The others must hear of that, and not wait for it.
    pub(crate) fn of_error(error: &anyhow::Error) -> Self {
        let mut offer = Self::default();
        offer.arrival.failures.push(OwnFailure {
            word: "check".into(),
            message: format!("{error:#}").into(),
            is_the_nodes: false,
        });
        offer
    }

    /// A task whose words fail sends no traffic, which could only repeat that.
    pub(crate) fn with_findings(mut self, report: &Report) -> Self {
        let arrival = &mut self.arrival;
        arrival.warnings.extend(
            report
                .warnings
                .iter()
                .take(MOST_WARNINGS)
                .map(|it| Text::from(it.as_str())),
        );
        arrival
            .failures
            .extend(report.failures.iter().map(|it| OwnFailure {
                word: it.word.to_string().into(),
                message: it.message.as_str().into(),
                is_the_nodes: it.blame == Culprit::Node,
            }));
        if !report.ok {
            arrival.ports.clear();
        }
        self
    }

    pub(in crate::check::peers) fn on_node(mut self, name: &str) -> Self {
        let boot =
            input_limits::read_lossy("/proc/sys/kernel/random/boot_id", input_limits::PROC_FILE);
        let host_name = process::host_name().unwrap_or_default();
        self.arrival.machine = format!("{host_name} {}", boot.unwrap_or_default().trim()).into();
        self.arrival.node_name = name.into();
        self
    }
}
