//! What keeps a GPU from the NICs beside it. Where the two meet only at the CPU, NCCL does not use
//! GPUDirect, and nothing is said.

use std::collections::BTreeSet;

use crate::admin::doctor::check::{Check, Severity};
use crate::admin::doctor::finding::Finding;
use crate::check::gpudirect::{Way, data_direct_obstacle};
use crate::host::software::NVIDIA_PEER_MEMORY;
use crate::host::{Device, Fact, Host, Kind, Maker};
use crate::phrase::first_few;
use crate::selection::Ruler;

/// The bits of ACS that send requests and completions up to the CPU.
const REDIRECTS: u16 = 0x04 | 0x08;

pub(super) fn missing_ways(host: &Host, nics: &[&Device]) -> Vec<Finding> {
    let software = host.software();
    let (mut findings, mut ways) = (Vec::new(), BTreeSet::new());
    for gpu in host.gpus() {
        let ruler = Ruler::new(host, &gpu.function, &[]);
        let partners = host.pairs().map_or(&[][..], |pairs| pairs.of(gpu.address));
        let is_beside = |nic: &&&Device| {
            ruler.shares_switch_with(&nic.function) || partners.iter().any(|it| nic.is_named_by(it))
        };
        let beside = nics.iter().filter(is_beside);
        ways.extend(
            beside
                .map(|nic| Way::of(software, &gpu.function, nic))
                .max(),
        );
        for function in ruler.data_direct_functions() {
            if let Some(Way::None(cause)) = data_direct_obstacle(software, &gpu.function, function)
            {
                findings.push(Check::DataDirect.finding_of(&cause));
            }
        }
    }
    let is_proprietary = software
        .nvidia
        .as_ref()
        .is_some_and(|driver| !driver.is_open);
    match ways.first() {
        Some(Way::None(cause)) => findings.push(Check::GpuMemory.finding_of(cause)),
        Some(Way::PeerMemory)
            if is_proprietary
                && software.modules.contains_key(NVIDIA_PEER_MEMORY)
                && software.memory_peers.is_empty() =>
        {
            let message = format!(
                "{NVIDIA_PEER_MEMORY} is loaded, but not listed in /sys/kernel/mm/memory_peers, so \
                 NCCL before 2.23 does not use GPUDirect"
            );
            let remedy = "use a newer NCCL, or NVIDIA's open module";
            let finding = Check::GpuMemory.finding(message, remedy);
            findings.push(finding.with_severity(Severity::Note));
        }
        _ => {}
    }
    findings
}

/// Only for ordinary switches. Grace and Vera, whose root ports are NVIDIA's, need ACS. So does a NIC
/// with ATS on, which is how a host of VMs is set up.
pub(super) fn redirecting_ports(
    host: &Host,
    nics: &[&Device],
    not_run: &mut Vec<Check>,
) -> Option<Finding> {
    if !host.data_direct_functions().is_empty() {
        return None;
    }
    let mut between = BTreeSet::new();
    let mut lacks_root = false;
    for gpu in host.gpus() {
        let ruler = Ruler::new(host, &gpu.function, &[]);
        let to_gpu = gpu.function.way_from_root();
        if to_gpu.first().is_none_or(|root_port| {
            host.function_at(root_port).vendor() == Fact::Known(Maker::Nvidia.vendor())
        }) {
            continue;
        }
        let functions = nics.iter().map(|nic| &nic.function);
        for nic in functions.filter(|it| it.is(Kind::Pf) && ruler.shares_switch_with(it)) {
            lacks_root |= nic.has_ats().is_unreadable();
            if nic.has_ats() == Fact::Absent {
                let to_nic = nic.way_from_root();
                between.extend(bridges_only_on(&to_gpu, &to_nic));
                between.extend(bridges_only_on(&to_nic, &to_gpu));
            }
        }
    }
    let mut ports = Vec::from_iter(between.into_iter().map(|path| host.function_at(path)));
    if lacks_root || ports.iter().any(|port| port.acs().is_unreadable()) {
        not_run.push(Check::Acs);
    }
    ports.retain(|port| port.acs().map(|word| word & REDIRECTS != 0).is_true());
    let addresses = first_few(ports.iter().map(|it| it.address()), 4);
    (!ports.is_empty()).then(|| {
        Check::Acs.finding(
            format!("ACS at {addresses} sends traffic between GPUs and their NICs up to the CPU"),
            "unless this machine runs VMs, turn ACS off in its firmware, or on those ports with setpci",
        )
    })
}

/// The last step of a way is the function itself.
fn bridges_only_on<'a>(way: &[&'a str], other_way: &[&str]) -> Vec<&'a str> {
    let bridges = way.iter().rev().skip(1).copied();
    bridges.filter(|it| !other_way.contains(it)).collect()
}
