//! The checks that need only an inventory, and so work on a snapshot. Pure.

use anyhow::Result;

use super::Finding;
use super::Severity::{self, Error, Note, Warning};
use crate::model::{
    Class, Device, Fault, Gid, Inventory, Kind, Link, Node, NodeFile, Port, Status,
};
use crate::phrase::{counted, first_few};
use crate::policy::{OnUnavailable, Policy};
use crate::select;

const RECREATE_NODE: &str =
    "remove what is in its place and reload the device's driver, which makes the node anew";

pub fn check(inventory: &Inventory, policy: &Policy) -> Result<Vec<Finding>> {
    let mut findings = Vec::from_iter(modules(inventory).into_iter().flatten());
    findings.extend(namespace_mode(inventory));
    findings.extend(inventory.rdma_cm.as_ref().and_then(node_fault));
    let allowed = select::allowed(inventory, policy)?;
    let mut usable = inventory
        .devices
        .iter()
        .zip(&allowed)
        .filter(|(device, _)| device.is_usable())
        .peekable();
    if usable.peek().is_some() && !usable.any(|(_, allowed)| *allowed) && !policy.allow.is_none() {
        let message = "the policy's \"allow\" matches no usable device, so no container gets one";
        findings.push(Warning.finding(
            "nothing-allowed",
            message,
            "compare it with `rdma-hook list`",
        ));
    }
    for (device, allowed) in inventory.devices.iter().zip(allowed) {
        let on_unavailable = if allowed {
            policy.on_unavailable
        } else {
            OnUnavailable::Skip
        };
        let mut own = Vec::from_iter(availability(device, on_unavailable));
        if device.is_usable() {
            own.extend(device.nodes().filter_map(node_fault));
            own.extend(guid(device));
            // Beyond two, a function's ports are switchdev representors, and carry no job's traffic.
            own.extend(
                device
                    .ports
                    .iter()
                    .take(if device.ports.len() > 2 { 1 } else { 2 })
                    .filter_map(port_fault),
            );
        }
        findings.extend(
            own.into_iter()
                .map(|finding| finding.about(&device.function, device.name())),
        );
    }
    if inventory.has_class(Class::Verbs) {
        for idle in &inventory.idle {
            let severity = if idle.function.kind() == Kind::Pf {
                Warning
            } else {
                Note
            };
            let remedy = "if it should have RDMA, load mlx5_ib or mlx4_ib, check that RoCE is enabled, and see dmesg";
            let finding = severity.finding(
                "no-verbs",
                "the function has no verbs device, and so no index",
                remedy,
            );
            findings.push(finding.about(&idle.function, idle.name.as_deref().unwrap_or_default()));
        }
    }
    Ok(findings)
}

fn modules(inventory: &Inventory) -> [Option<Finding>; 4] {
    let missing = |severity: Severity, module: &'static str, consequence: &str| {
        let remedy = format!("run `modprobe {module}`, and add it to /etc/modules-load.d");
        severity.finding(
            module,
            format!("the kernel module {module} is not loaded, so {consequence}"),
            remedy,
        )
    };
    let has_devices = !inventory.devices.is_empty();
    // iWARP and EFA devices have no management interface.
    let has_management =
        |device: &Device| device.is_mellanox() || device.has_link(Link::InfiniBand);
    [
        inventory
            .lacks_uverbs_module()
            .then(|| missing(Error, "ib_uverbs", "no container can use RDMA")),
        (!has_devices && inventory.idle.is_empty()).then(|| {
            Note.finding(
                "no-devices",
                "this host has no RDMA device",
                "if it should, load its driver and ib_uverbs",
            )
        }),
        (has_devices && inventory.rdma_cm.is_none()).then(|| {
            missing(
                Warning,
                "rdma_ucm",
                "there is no rdma_cm, and programs that use librdmacm fail",
            )
        }),
        (inventory.devices.iter().any(has_management) && !inventory.has_class(Class::Management))
            .then(|| {
                let severity = if inventory
                    .devices
                    .iter()
                    .any(|it| it.has_link(Link::InfiniBand))
                {
                    Warning
                } else {
                    Note
                };
                missing(
                    severity,
                    "ib_umad",
                    "ibstat, the fabric's tools and SHARP do not work",
                )
            }),
    ]
}

fn namespace_mode(inventory: &Inventory) -> Option<Finding> {
    let held: Vec<_> = inventory
        .devices
        .iter()
        .filter(|device| device.status() == Status::Held)
        .map(Device::label)
        .collect();
    let holds = match held.len() {
        0 => String::new(),
        count => format!(
            " ({} held elsewhere: {})",
            counted(count, "device"),
            first_few(held, 4)
        ),
    };
    let message = format!(
        "RDMA is in exclusive namespace mode, so a container with its own network namespace gets only the devices moved into it{holds}"
    );
    let remedy =
        "run other containers on the host's network, or use `rdma system set netns shared`";
    inventory
        .exclusive
        .then(|| Note.finding("exclusive-mode", message, remedy))
}

fn availability(device: &Device, on_unavailable: OnUnavailable) -> Option<Finding> {
    let is_pf = device.function.kind() == Kind::Pf;
    let stops_a_job = on_unavailable.refuses(device);
    let (check, remedy) = match device.status() {
        Status::Usable => return None,
        // A VF in a pod is how SR-IOV is meant to work.
        Status::Held if !is_pf && !stops_a_job => return None,
        Status::Held => (
            "held",
            "end the pod that holds it, or move it back with `rdma dev set NAME netns`",
        ),
        Status::Broken(Fault::NoNode | Fault::NotADevice | Fault::WrongNumber) => {
            ("broken", RECREATE_NODE)
        }
        Status::Broken(Fault::NoRdmaDevice | Fault::Unreadable) => (
            "broken",
            "see dmesg, then rebind the function to its driver",
        ),
    };
    let consequence = if stops_a_job {
        "the policy's on_unavailable refuses jobs that select it"
    } else {
        "jobs start without it"
    };
    let kind = if is_pf { "physical function" } else { "device" };
    Some(Severity::error_if(stops_a_job).finding(
        check,
        format!("the {kind} is {}, so {consequence}", device.status()),
        remedy,
    ))
}

fn node_fault(node: &Node) -> Option<Finding> {
    let path = node.path();
    match node.file {
        NodeFile::Device { mode, .. } if node.confirmed_number().is_some() => {
            let message = format!("{path} has mode {mode:04o}, which closes it to ordinary users");
            let remedy =
                format!("run `chmod 666 {path}`, and fix the udev rule that sets its mode");
            (mode & 0o006 != 0o006 && !Node::is_management_name(&node.name))
                .then(|| Warning.finding("node-mode", message, remedy))
        }
        NodeFile::Missing => {
            Some(Warning.finding("node-missing", format!("{path} is missing"), RECREATE_NODE))
        }
        _ => Some(Warning.finding(
            "node-missing",
            format!("{path} is not the device that sysfs names"),
            RECREATE_NODE,
        )),
    }
}

fn guid(device: &Device) -> Option<Finding> {
    let guid = device.guid.filter(|guid| {
        guid.is_unset() && device.function.kind() == Kind::Vf && device.has_link(Link::InfiniBand)
    })?;
    Some(Error.finding(
        "vf-guid",
        format!(
            "the InfiniBand VF's GUID is unset ({guid}), which keeps Kubernetes pods from starting"
        ),
        "set it with `ip link set PF vf N node_guid GUID` and `port_guid`, then rebind the VF",
    ))
}

fn port_fault(port: &Port) -> Option<Finding> {
    let number = port.number;
    let is_roce = port.link == Some(Link::Ethernet);
    Some(if port.is_in("down") {
        Warning.finding(
            "port-down",
            format!("port {number} is down"),
            "check the cable and the switch, and that the interface is up",
        )
    } else if port.link == Some(Link::InfiniBand) && (port.is_in("init") || port.sm_lid == Some(0))
    {
        Warning.finding(
            "no-subnet-manager",
            format!("port {number} has no subnet manager"),
            "start opensm or the switch's subnet manager",
        )
    } else if is_roce && port.gid == Some(Gid::None) {
        Warning.finding(
            "roce-gid",
            format!("RoCE port {number} has no usable GID"),
            "bring its interface up and give it an IP address",
        )
    } else if is_roce && port.gid == Some(Gid::LinkLocal) {
        let message =
            format!("RoCE port {number} has only link-local GIDs, which no router forwards");
        Note.finding("roce-gid", message, "give its interface an IP address")
    } else {
        return None;
    })
}
