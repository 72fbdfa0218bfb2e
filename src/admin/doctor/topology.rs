//! Whether the machine needs a topology file, and whether the one that it has still fits.

use std::collections::BTreeSet;

use super::Finding;
use super::Severity::{self, Note, Warning};
use crate::admin::topology::{Neighbours, data_direct};
use crate::decide::Policy;
use crate::host::{Fact, Gpu, Host, Pairs, PciAddress, TOPOLOGY_FILE};
use crate::phrase::first_few;
use crate::selection::{Part, Tie};

/// The vendor of QEMU's root ports.
const RED_HAT: u16 = 0x1b36;

pub fn check(host: &Host, policy: &Policy) -> Vec<Finding> {
    let pairs = &match host.own_pairs() {
        Ok(pairs) => pairs,
        Err(error) => {
            let remedy = "until then no container starts that asks with near=";
            return vec![Severity::Error.finding("topology-file", format!("{error:#}"), remedy)];
        }
    };
    // A site that does not use near= has no need of the file.
    let severity = if uses_near(policy) { Warning } else { Note };
    let mut findings = Vec::from_iter(stale(host, pairs));

    let with_data_direct = data_direct::gpus_with_one(host);
    let gpus = with_data_direct.iter().map(|(gpu, _)| *gpu);
    if let Some(unnamed) = not_named(gpus, pairs) {
        findings.push(severity.finding(
            "topology-needed",
            format!(
                "near= cannot tell the NICs of {unnamed}, which are behind Data Direct functions"
            ),
            format!("as root, run `rdma-hook topology --output {TOPOLOGY_FILE}`"),
        ));
    }
    let mut gpus = host.gpus();
    let has_several = gpus.len() > 1;
    gpus.retain(|gpu| has_several && is_on_flat_bus(host, gpu));
    if let Some(unnamed) = not_named(gpus, pairs) {
        findings.push(severity.finding(
            "topology-needed",
            format!("near= cannot tell the NICs of {unnamed}, which are on a flat virtual bus"),
            format!(
                "run `rdma-hook topology --nccl FILE --output {TOPOLOGY_FILE}` with your \
cloud's NCCL topology file"
            ),
        ));
    }
    findings
}

fn uses_near(policy: &Policy) -> bool {
    let selections = policy.selections();
    let mut parts = selections
        .iter()
        .flat_map(|(_, selection)| selection.parts());
    parts.any(|part| matches!(part, Part::Near(_) | Part::NearGpus))
}

/// `the GPUs a, b`, of those that the file does not name.
fn not_named<'a>(gpus: impl IntoIterator<Item = &'a Gpu>, pairs: &Pairs) -> Option<String> {
    let mut addresses: Vec<_> = gpus.into_iter().map(|gpu| gpu.address).collect();
    addresses.retain(|&address| pairs.of(address).is_empty());
    (!addresses.is_empty()).then(|| format!("the GPUs {}", first_few(addresses, 4)))
}

/// Whether a hypervisor has hidden its switch, and has left it a choice among several cards. Some
/// give each GPU a root bus with its own NIC, which tells enough.
fn is_on_flat_bus(host: &Host, gpu: &Gpu) -> bool {
    let (above, _) = gpu.function.path().rsplit_once('/').unwrap_or_default();
    let parent = host.function_at(above);
    let is_virtual =
        PciAddress::parse(parent.address()).is_none() || parent.vendor() == Fact::Known(RED_HAT);

    let nearest = Neighbours::of(host, gpu, &[]);
    let functions = nearest.devices.iter().map(|device| &device.function);
    let cards: BTreeSet<_> = functions.map(|it| it.carved_from().or(it.pci())).collect();
    let root_tells =
        nearest.tie == Tie::RootComplex && nearest.devices.len() < host.devices().len();
    is_virtual && cards.len() > 1 && !root_tells
}

fn stale(host: &Host, pairs: &Pairs) -> Option<Finding> {
    let mut faults = Vec::new();
    for (&gpu, partners) in &pairs.0 {
        if host.gpus().iter().all(|known| known.address != gpu) {
            faults.push(format!("there is no GPU {gpu}"));
        }
        for partner in partners {
            if !host.devices().iter().any(|device| partner.is(device)) {
                faults.push(format!("there is no RDMA device {partner}"));
            }
        }
    }
    faults.extend(crossed_pairs(host, pairs));
    (!faults.is_empty()).then(|| {
        Warning.finding(
            "topology-stale",
            format!(
                "{TOPOLOGY_FILE} does not fit this machine: {}",
                first_few(faults, 4)
            ),
            "repair the node, or write the file anew with `rdma-hook topology --output`",
        )
    })
}

/// Only root can compare the file with the Data Direct functions.
fn crossed_pairs(host: &Host, pairs: &Pairs) -> Vec<String> {
    let mut gpus = data_direct::gpus_with_one(host);
    gpus.retain(|(gpu, _)| !pairs.of(gpu.address).is_empty());
    let wired = data_direct::pairs(host, &gpus).unwrap_or_default();

    let mut faults = Vec::new();
    for (gpu, _) in gpus {
        let given = Neighbours::of(host, gpu, pairs.of(gpu.address)).devices;
        for nic in wired.of(gpu.address) {
            if !given.iter().any(|device| nic.is(device)) {
                faults.push(format!("the GPU {} is wired to {nic}", gpu.address));
            }
        }
    }
    faults
}
