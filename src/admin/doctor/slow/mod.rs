//! What makes RDMA slow without failing. `docs/fleet.md` says why each rule is as narrow as it is.

mod gpu_paths;
mod pcie;
mod rails;

use super::check::Check;
use super::finding::Finding;
use crate::admin::nvswitch;
use crate::host::{Device, Host, TOPOLOGY_FILE};
use crate::phrase::first_few;

/// `not_run` gains the checks that would take root.
pub(crate) fn check(host: &Host, not_run: &mut Vec<Check>) -> Vec<Finding> {
    let marked = nvswitch::management_functions(host);
    not_run.extend(marked.is_none().then_some(Check::NvswitchManagement));
    let marked = marked.unwrap_or_default();
    let devices = host.devices().iter();
    let (unrecorded, nics): (Vec<_>, Vec<_>) = devices
        .filter(|device| !host.manages_nvswitches(device))
        .partition(|device| nvswitch::is_among(device, &marked));
    let mut findings = Vec::from_iter(unrecorded_management(&unrecorded));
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
        Check::NvswitchManagement.finding(format!("{names} manage this machine's NVSwitches and reach no other node, but jobs get them as rails"),
            format!("as root, run `rdma-hook topology --output {TOPOLOGY_FILE}`"),
        )
    })
}
