//! The checks of a host's devices. They need nothing else, and so work on a snapshot too.

use anyhow::Result;

use super::check::{Check, Severity};
use super::finding::Finding;
use crate::host::{
    Class, Device, Fact, Fault, Host, Kind, Link, Node, NodeFile, Port, Reach, Status, WithoutVerbs,
};
use crate::phrase::{counted, first_few};
use crate::policy::{OnUnavailable, Policy};
use crate::selection::Match;

const RECREATE_NODE: &str =
    "remove what is in its place and reload the device's driver, which makes the node anew";
const REBIND: &str = "see dmesg, then rebind the function to its driver";

pub(crate) fn check(host: &Host, policy: &Policy) -> Result<Vec<Finding>> {
    let allowed = policy.allowed(host)?;
    let mut findings = modules(host);
    findings.extend(namespace_mode(host));
    findings.extend(host.rdma_cm().and_then(node_fault));
    findings.extend(without_driver(host));
    for device in host.devices() {
        // No job can select a device outside `allow`, so it stops none.
        let on_unavailable = match allowed.has(device) {
            Match::No => OnUnavailable::Skip,
            _ => policy.on_unavailable,
        };
        for finding in device_faults(device, on_unavailable) {
            findings.push(finding.about(device));
        }
    }
    if host.has_class(Class::Verbs) {
        for hardware in host.without_verbs() {
            if !host.devices().iter().any(|device| spans(device, hardware)) {
                findings.push(no_verbs(hardware));
            }
        }
    }
    Ok(findings)
}

fn modules(host: &Host) -> Vec<Finding> {
    let devices = host.devices();
    let mut findings = Vec::new();
    if host.lacks_uverbs_module() {
        findings.push(missing_module(Check::IbUverbs, "no container can use RDMA"));
    }
    if devices.is_empty() && host.without_verbs().is_empty() {
        findings.push(Check::NoDevices.finding(
            "this host has no RDMA device",
            "if it should, load its driver and ib_uverbs",
        ));
    }
    if !devices.is_empty() && host.rdma_cm().is_none() {
        let consequence = "there is no rdma_cm, and programs that use librdmacm fail";
        findings.push(missing_module(Check::RdmaUcm, consequence));
    }
    // iWARP and EFA devices have no management interface, so they do not miss this module.
    let has_infiniband = devices.iter().any(is_infiniband);
    let has_mellanox = devices.iter().any(Device::is_mellanox);
    if !host.has_class(Class::Management) && (has_infiniband || has_mellanox) {
        let consequence = "ibstat, the fabric's tools and SHARP do not work";
        findings.push(missing_module(Check::IbUmad, consequence).note_if(!has_infiniband));
    }
    findings
}

/// These checks are named after their modules.
fn missing_module(module: Check, consequence: &str) -> Finding {
    module.finding(
        format!("the kernel module {module} is not loaded, so {consequence}"),
        format!("run `modprobe {module}`, and add it to /etc/modules-load.d"),
    )
}

fn is_infiniband(device: &Device) -> bool {
    device.has_link(Link::InfiniBand).is_true()
}

fn namespace_mode(host: &Host) -> Option<Finding> {
    if !host.is_exclusive() {
        return None;
    }
    let held = host
        .devices()
        .iter()
        .filter(|device| device.status() == Status::Held);
    let held: Vec<_> = held.map(Device::label).collect();
    let mut message = "RDMA is in exclusive namespace mode, so a container with its own network \
                       namespace gets only the devices moved into it"
        .to_owned();
    if !held.is_empty() {
        message += &format!(
            " ({} held elsewhere: {})",
            counted(held.len(), "device"),
            first_few(&held, 4)
        );
    }
    let remedy =
        "run other containers on the host's network, or use `rdma system set netns shared`";
    Some(Check::ExclusiveMode.finding(message, remedy))
}

/// The devices that the cgroup of the job in which `doctor` runs keeps closed.
pub(crate) fn denied(host: &Host) -> Vec<Finding> {
    let status = Status::Denied;
    let message = format!("the device is {status}, so this job does not get it");
    let remedy = "if the job needs it, ask the scheduler for it, as with --gres";
    let denied = host.devices().iter().filter(|it| it.status() == status);
    denied
        .map(|device| Check::Denied.finding(&message, remedy).about(device))
        .collect()
}

fn without_driver(host: &Host) -> Vec<Finding> {
    const REMEDY: &str = "see dmesg, then load its driver and write its address to \
                          /sys/bus/pci/drivers_probe";
    let mut findings = Vec::new();
    let mut vfs = Vec::new();
    for card in host.cards_without_driver() {
        if card.is(Kind::Vf) {
            vfs.push(card.address());
            continue;
        }
        let message = "the RDMA card has no driver, so it has no device, and the indices after \
                       it have shifted";
        let finding = Check::NoDriver.finding(message, REMEDY);
        findings.push(finding.about_function(card, None));
    }
    // Sites leave VFs unbound on purpose, until a pod or a VM takes one.
    if !vfs.is_empty() {
        let message = format!(
            "no driver is bound to {}: {}",
            counted(vfs.len(), "VF"),
            first_few(&vfs, 4)
        );
        let finding = Check::NoDriver.finding(message, "bind those that jobs are to use");
        findings.push(finding.with_severity(Severity::Note));
    }
    findings
}

/// Whether `device` serves another function of its chip too, which then has no device of its own.
/// That is so with bonded ports, and in switchdev mode with one switch for all ports.
fn spans(device: &Device, other: &WithoutVerbs) -> bool {
    let (Some(own), Some(others)) = (device.function.pci(), other.function.pci()) else {
        return false;
    };
    if !own.shares_slot_with(others) || !device.function.is(Kind::Pf) || other.name.is_some() {
        return false;
    }
    let mut uppers = device.upper_interfaces().or_empty().iter();
    device.ports().or_empty().len() > 1
        || device.name().is_some_and(|name| name.contains("bond"))
        || uppers.any(|upper| other.upper_interfaces.contains(upper))
}

fn no_verbs(hardware: &WithoutVerbs) -> Finding {
    let finding = Check::NoVerbs.finding(
        "the function has no verbs device, and so no index",
        "if it should have RDMA, load mlx5_ib or mlx4_ib, check that RoCE is enabled, and see \
         dmesg",
    );
    finding
        .note_if(!hardware.function.is(Kind::Pf))
        .about_function(&hardware.function, hardware.name.as_deref())
}

fn device_faults(device: &Device, on_unavailable: OnUnavailable) -> Vec<Finding> {
    if !device.is_usable() {
        return Vec::from_iter(unavailable(device, on_unavailable));
    }
    let mut findings: Vec<_> = device.nodes().filter_map(node_fault).collect();
    findings.extend(unset_guid(device));
    match device.ports().or_empty() {
        // With more than two ports it is in switchdev mode, and most are representors that are
        // down. The first need not be the uplink. Jobs use its VFs, so it needs no GID of its own.
        [first, _, _, ..] if first.is_in("down") && device.has_active_port() => {}
        [first, _, _, ..] => findings.extend(port_fault(device, first)),
        ports => findings.extend(ports.iter().filter_map(|port| port_fault(device, port))),
    }
    findings
}

fn unavailable(device: &Device, on_unavailable: OnUnavailable) -> Option<Finding> {
    let is_pf = device.function.is(Kind::Pf);
    let stops_a_job = on_unavailable.refuses(&device.function);
    let (check, remedy) = match device.status() {
        Status::Usable | Status::Denied => return None,
        // A VF in a pod is how SR-IOV is meant to work.
        Status::Held if !is_pf && !stops_a_job => return None,
        Status::Held => (
            Check::Held,
            "end the pod that holds it, or move it back with `rdma dev set NAME netns`",
        ),
        Status::Broken(Fault::NoNode | Fault::NotADevice | Fault::WrongNumber) => {
            (Check::Broken, RECREATE_NODE)
        }
        Status::Broken(Fault::NoRdmaDevice | Fault::Unreadable) => (Check::Broken, REBIND),
    };
    let consequence = if stops_a_job {
        "the policy's on_unavailable refuses jobs that select it"
    } else {
        "jobs start without it"
    };
    let kind = if is_pf { "physical function" } else { "device" };
    let message = format!("the {kind} is {}, so {consequence}", device.status());
    Some(check.finding(message, remedy).error_if(stops_a_job))
}

fn node_fault(node: &Node) -> Option<Finding> {
    const OPEN_TO_OTHERS: u32 = 0o006;
    let path = node.path();
    let fault = match node.file {
        NodeFile::Missing => "is missing",
        NodeFile::Device { mode, .. } if node.confirmed_number().is_some() => {
            if mode & OPEN_TO_OTHERS == OPEN_TO_OTHERS || Node::is_management_name(&node.name) {
                return None;
            }
            return Some(Check::NodeMode.finding(
                format!("{path} has mode {mode:04o}, which closes it to ordinary users"),
                format!("run `chmod 666 {path}`, and fix the udev rule that sets its mode"),
            ));
        }
        NodeFile::Device { .. } | NodeFile::NotADevice => "is not the device that sysfs names",
    };
    Some(Check::NodeMissing.finding(format!("{path} {fault}"), RECREATE_NODE))
}

fn unset_guid(device: &Device) -> Option<Finding> {
    let guid = device.guid().known()?;
    if !guid.is_unset() || !device.function.is(Kind::Vf) || !is_infiniband(device) {
        return None;
    }
    Some(Check::VfGuid.finding(
        format!(
            "the InfiniBand VF's GUID is unset ({guid}), which keeps Kubernetes pods from starting"
        ),
        "set it with `ip link set PF vf N node_guid GUID` and `port_guid`, then rebind the VF",
    ))
}

fn port_fault(device: &Device, port: &Port) -> Option<Finding> {
    let number = port.number;
    if port.state().is_unreadable() {
        let message = format!("the state of port {number} cannot be read");
        return Some(Check::PortUnreadable.finding(message, REBIND));
    }
    if port.is_in("down") {
        let remedy = "check the cable and the switch, and that the interface is up";
        return Some(Check::PortDown.finding(format!("port {number} is down"), remedy));
    }
    match port.link().known()? {
        Link::InfiniBand if port.is_in("init") || port.sm_lid() == Fact::Known(0) => {
            Some(Check::NoSubnetManager.finding(
                format!("port {number} has no subnet manager"),
                "start opensm or the switch's subnet manager",
            ))
        }
        _ if port.state().known().is_some() && !port.is_in("active") => {
            Some(Check::PortDown.finding(
                format!("port {number} is up, but not yet active"),
                "check the subnet manager, or that the interface is up",
            ))
        }
        Link::Ethernet => gid_fault(device, port),
        _ => None,
    }
}

fn gid_fault(device: &Device, port: &Port) -> Option<Finding> {
    let number = port.number;
    match port.gid().known()?.reach {
        Reach::None if device.is_in_another_network() => None,
        Reach::None => Some(Check::RoceGid.finding(
            format!("RoCE port {number} has no usable GID"),
            "bring its interface up and give it an IP address",
        )),
        Reach::LinkLocal => {
            let message =
                format!("RoCE port {number} has only link-local GIDs, which no router forwards");
            let finding = Check::RoceGid.finding(message, "give its interface an IP address");
            Some(finding.with_severity(Severity::Note))
        }
        Reach::Routable => None,
    }
}
