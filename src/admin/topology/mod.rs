//! `topology`: each GPU with its nearest devices, and the file that records them.

pub(crate) mod data_direct;
pub(crate) mod gaps;
mod nccl;
mod record;
mod report;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::imagined::host_in;
use super::nvswitch;
use super::table::Colour;
use crate::cli::admin::TopologyArgs;
use crate::host::{Device, Function, Gpu, Host, Pairs, Partner, PciAddress, TOPOLOGY_FILE};
use crate::output;
use crate::selection::{Hit, Ruler, Tie, is_the_gpu_without_a_nic};

/// A GPU with its nearest devices, whatever their status and the policy.
pub(crate) struct Neighbours<'a> {
    pub gpu: &'a Gpu,
    pub devices: Vec<&'a Device>,
    /// Cards without a driver that are as near as those, or nearer.
    pub dead_cards: Vec<&'a Function>,
    pub tie: Tie,
    /// Names where the pair came from, if not from the PCI tree.
    source: Option<&'static str>,
}

impl<'a> Neighbours<'a> {
    pub(crate) fn of(host: &'a Host, gpu: &'a Gpu, partners: &[Partner]) -> Self {
        let ruler = Ruler::new(host, &gpu.function, partners);
        let networks = host
            .devices()
            .iter()
            .filter(|device| !host.manages_nvswitches(device));
        let networks = Vec::from_iter(networks.map(Hit::sure));
        let nearest = ruler.nearest(&networks);
        let mut devices: Vec<_> = nearest.iter().map(|hit| hit.device).collect();
        let dead_cards = ruler.nearest_cards(&host.dead_cards(), devices.first().copied());
        let closeness = match dead_cards.first() {
            Some(card) => ruler.closeness_of_card(card),
            None => devices.first().and_then(|device| ruler.closeness(device)),
        };
        devices.retain(|device| dead_cards.is_empty() || ruler.closeness(device) == closeness);
        let mut tie = ruler.tie(closeness);
        // What is left near such a GPU belongs to the others.
        if !tie.is_close()
            && is_the_gpu_without_a_nic(host, gpu.address, &networks).unwrap_or(false)
        {
            (devices, tie) = (Vec::new(), Tie::Nothing);
        }
        Self {
            gpu,
            tie,
            devices,
            dead_cards,
            source: None,
        }
    }

    fn why(&self) -> &'static str {
        self.source.unwrap_or(self.tie.name())
    }
}

pub(crate) fn run(args: &TopologyArgs) -> Result<()> {
    let mut host = host_in(args.report.snapshot.as_deref())?;
    let is_recording = args.output.is_some();
    let mut management = BTreeSet::new();
    if is_recording {
        management = nvswitch_management_to_record(&host);
        host.nvswitch_management = Ok(management.clone()).into();
    }
    // The file in use has no say in its own replacement, which may be wanted because it is wrong.
    let installed = if is_recording {
        Pairs::default()
    } else {
        host.pairs()?.clone()
    };
    let from_nccl = match &args.nccl {
        Some(path) => nccl::pairs(path, &host)?,
        None => Pairs::default(),
    };
    let from_vpd = pairs_by_vpd(&host, &[&from_nccl, &installed], is_recording)?;

    let sources = [
        (&from_nccl, "NCCL topology file"),
        (&installed, Tie::TopologyFile.name()),
        (&from_vpd, "Data Direct"),
    ];
    let mut rows = Vec::new();
    for gpu in host.gpus() {
        let first = sources
            .iter()
            .find(|(pairs, _)| !pairs.of(gpu.address).is_empty());
        let mut row = Neighbours::of(
            &host,
            gpu,
            first.map_or(&[], |(pairs, _)| pairs.of(gpu.address)),
        );
        row.source = first
            .map(|(_, name)| *name)
            .filter(|_| row.tie == Tie::TopologyFile);
        rows.push(row);
    }

    if let Some(path) = &args.output {
        ensure!(
            !rows.is_empty() || !management.is_empty(),
            "this host has no GPU, so there is nothing to record"
        );
        let guessed = gaps::on_flat_bus(&host, &from_nccl);
        if !guessed.gpus.is_empty() {
            log::warn!(
                "{}, so their lines are comments; correct those by hand, or {}",
                guessed.message(),
                guessed.remedy
            );
        }
        record::write(path, &rows, &guessed.gpus, &management)?;
    } else if rows.is_empty() {
        log::info!("this host has no GPU of NVIDIA's or AMD's");
    } else if rows
        .iter()
        .any(|row| row.tie == Tie::TopologyFile && row.why() != row.tie.name())
    {
        log::info!(
            "the hook uses these pairs only once you record them: add --output {TOPOLOGY_FILE}"
        );
    }
    if args.report.json {
        output::print(report::json(&rows)?)
    } else {
        output::print(report::table(&rows).render(Colour::is_wanted()))
    }
}

/// Without root, those that were recorded stay.
fn nvswitch_management_to_record(host: &Host) -> BTreeSet<PciAddress> {
    nvswitch::management_functions(host).unwrap_or_else(|| {
        log::warn!("only root can tell which functions manage NVSwitches; on HGX B200 and B300, run this as root");
        host.topology().map(|it| it.nvswitch_management.clone()).unwrap_or_default()
    })
}

/// Without root these cannot be had. That matters only for a GPU that no other source names.
fn pairs_by_vpd(host: &Host, others: &[&Pairs], is_recording: bool) -> Result<Pairs> {
    let mut gpus = data_direct::gpus_with_one(host);
    gpus.retain(|(gpu, _)| others.iter().all(|pairs| pairs.of(gpu.address).is_empty()));
    match data_direct::pairs(host, &gpus) {
        Err(error) if !is_recording => {
            log::warn!("{error:#}");
            Ok(Pairs::default())
        }
        other => other,
    }
}
