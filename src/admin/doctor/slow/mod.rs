//! What makes RDMA slow without failing. `docs/slow.md` says why each rule is as narrow as it is.

mod gpu_paths;
mod pcie;
mod rails;

use super::finding::Finding;
use super::finding::Severity::Warning;
use crate::admin::nvswitch;
use crate::host::{Device, Host, TOPOLOGY_FILE};
use crate::phrase::first_few;

/// `not_run` gains the checks that would take root.
pub(crate) fn check(host: &Host, not_run: &mut Vec<&'static str>) -> Vec<Finding> {
    let marked = nvswitch::management_functions(host);
    not_run.extend(marked.is_none().then_some("nvswitch-management"));
    let is_marked = |device: &Device| {
        device
            .function
            .own_pci()
            .zip(marked.as_ref())
            .is_some_and(|(it, all)| all.contains(&it))
    };
    let unrecorded = host
        .devices()
        .iter()
        .filter(|device| is_marked(device) && !host.manages_nvswitches(device));
    let mut findings = Vec::from_iter(unrecorded_management(&Vec::from_iter(unrecorded)));

    let mut nics = Vec::from_iter(host.devices());
    nics.retain(|device| !is_marked(device) && !host.manages_nvswitches(device));
    // A hypervisor makes up the links and the bridges that it shows.
    if host.software().is_vm == Some(false) {
        findings.extend(pcie::degraded_links(host, &nics));
        findings.extend(gpu_paths::redirecting_ports(host, &nics, not_run));
    }
    findings.extend(gpu_paths::missing_ways(host, &nics));
    findings.extend(rails::check(host, &nics));
    findings
}

fn unrecorded_management(devices: &[&Device]) -> Option<Finding> {
    let names = first_few(devices.iter().map(|device| device.label()), 4);
    (!devices.is_empty()).then(|| {
        Warning.finding(
            "nvswitch-management",
            format!("{names} manage this machine's NVSwitches and reach no other node, but jobs get them as rails"),
            format!("as root, run `rdma-hook topology --output {TOPOLOGY_FILE}`"),
        )
    })
}
