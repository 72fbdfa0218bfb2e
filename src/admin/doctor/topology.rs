//! Whether the machine needs a topology file, and whether the one that it has still fits.

use super::check::Check;
use super::finding::Finding;
use crate::admin::topology::{Neighbours, data_direct, gaps};
use crate::host::{Host, Pairs};
use crate::phrase::first_few;
use crate::policy::Policy;
use crate::selection::Part;

pub(crate) fn check(host: &Host, policy: &Policy) -> Vec<Finding> {
    let pairs = &match host.own_topology() {
        Ok(topology) => topology.pairs,
        Err(error) => {
            let remedy = "until then no container starts that asks with near=";
            return vec![Check::TopologyFile.finding(format!("{error:#}"), remedy)];
        }
    };
    let mut findings = Vec::from_iter(stale(host, pairs));

    for gap in gaps::all(host, pairs) {
        let finding = Check::TopologyNeeded.finding(gap.message(), gap.remedy);
        // A site that does not use near= has no need of the file.
        findings.push(finding.note_if(!uses_near(policy)));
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

fn stale(host: &Host, pairs: &Pairs) -> Option<Finding> {
    let mut faults = Vec::new();
    for (&gpu, partners) in &pairs.0 {
        if host.gpus().iter().all(|known| known.address != gpu) {
            faults.push(format!("there is no GPU {gpu}"));
        }
        for partner in partners {
            if !host.devices().iter().any(|it| it.is_named_by(partner)) {
                faults.push(format!("no device has the RDMA name or address {partner}"));
            }
        }
    }
    faults.extend(crossed_pairs(host, pairs));
    let listed = first_few(&faults, 4);
    (!faults.is_empty()).then(|| {
        Check::TopologyStale.finding(
            format!("the topology file does not fit this machine: {listed}"),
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
            if !given.iter().any(|device| device.is_named_by(nic)) {
                faults.push(format!("the GPU {} is wired to {nic}", gpu.address));
            }
        }
    }
    faults
}
