//! When a container gets less than it asked for: one warning, or a refusal.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};

use super::Outcome;
use crate::model::{Class, Device, Inventory, Node, Status};
use crate::phrase::{counted, first_few, joined};
use crate::policy::Policy;
use crate::request::{MIN_DEVICES, Part, Request};

const ADDRESSES_SHOWN: usize = 4;
const NOT_PASSED: &str =
    "not passed by the runtime, while the policy's \"grant\" is off (the default in Kubernetes)";

pub fn judge(
    inventory: &Inventory,
    outcomes: &[Outcome],
    request: &Request,
    policy: &Policy,
) -> Result<Option<String>> {
    let devices = || inventory.devices.iter().zip(outcomes);
    let fatal = devices().filter(|(device, outcome)| {
        matches!(outcome, Outcome::Unavailable { .. }) && policy.on_unavailable.refuses(device)
    });
    if let Some(fatal) = sum_up(fatal) {
        bail!(
            "{}: cannot give {fatal}; the policy says on_unavailable = \"{}\": free or repair them, or leave them out",
            request.scope,
            policy.on_unavailable.name()
        );
    }

    let skipped = sum_up(devices()).map(|skipped| format!("skipped {skipped}"));
    let given = outcomes.iter().filter(|outcome| outcome.is_given()).count();
    ensure!(
        given >= request.min_devices,
        "{MIN_DEVICES} is {}, but the container would get {}{}; see `rdma-hook plan` and `rdma-hook doctor`",
        request.min_devices,
        counted(given, "usable device"),
        match skipped {
            Some(skipped) => format!(": {skipped}"),
            None if given == 0 => format!(": {}", why_none(inventory, outcomes, request)),
            None => String::new(),
        }
    );

    let host_has_rdma = !inventory.devices.is_empty() || inventory.lacks_uverbs_module();
    let none_is_expected =
        request.selection.is_none() || (request.selection.is_all() && !host_has_rdma);
    if given > 0 || none_is_expected {
        return Ok(skipped);
    }
    let is_held = |outcome: &Outcome| {
        matches!(
            outcome,
            Outcome::Unavailable {
                status: Status::Held,
                ..
            }
        )
    };
    // A held device can match a property only in doubt. If usable ones were passed over, the selection is the cause.
    let is_doubtful = inventory.devices.iter().any(Device::is_usable)
        && !request.selection.parts().all(Part::names_devices);
    let cause = match skipped {
        Some(skipped) if outcomes.iter().any(is_held) && !is_doubtful => format!(
            "{skipped}; in exclusive namespace mode (`rdma system`) a device works in one network namespace only, so \
             use the host's network or move a VF into the container's"
        ),
        Some(skipped) => format!("{}; {skipped}", why_none(inventory, outcomes, request)),
        None => why_none(inventory, outcomes, request),
    };
    Ok(Some(format!("the container gets no RDMA device: {cause}")))
}

pub fn faulty_nodes(wanted: &[&Node]) -> Option<String> {
    let faulty = wanted
        .iter()
        .filter(|node| node.confirmed_number().is_none())
        .map(|node| node.path());
    let paths = Some(first_few(faulty, ADDRESSES_SHOWN)).filter(|paths| !paths.is_empty())?;
    Some(format!(
        "left out {paths}: missing on the host, or not the device that sysfs names"
    ))
}

/// `2 RDMA devices held in another network namespace: 0000:01:00.1 (mlx5_2), 0000:01:00.2 (mlx5_3)`, for each reason.
fn sum_up<'a>(devices: impl Iterator<Item = (&'a Device, &'a Outcome<'a>)>) -> Option<String> {
    let mut by_reason: BTreeMap<String, Vec<&Device>> = BTreeMap::new();
    for (device, outcome) in devices {
        let reason = match outcome {
            Outcome::Unavailable { status, .. } => status.to_string(),
            Outcome::NotPassed { named: true, .. } => NOT_PASSED.to_owned(),
            _ => continue,
        };
        by_reason.entry(reason).or_default().push(device);
    }
    let describe = |(reason, devices): (&String, &Vec<&Device>)| {
        let labels = first_few(devices.iter().map(|device| device.label()), ADDRESSES_SHOWN);
        format!(
            "{} {reason}: {labels}",
            counted(devices.len(), "RDMA device")
        )
    };
    Some(joined(by_reason.iter().map(describe), "; ")).filter(|summary| !summary.is_empty())
}

fn why_none(inventory: &Inventory, outcomes: &[Outcome], request: &Request) -> String {
    let any_cut_by = |key| {
        outcomes
            .iter()
            .any(|outcome| outcome.policy_key() == Some(key))
    };
    if !inventory.has_class(Class::Verbs) {
        "the kernel module ib_uverbs is not loaded (modprobe ib_uverbs)".to_owned()
    } else if inventory.devices.is_empty() {
        "this host has none".to_owned()
    } else if any_cut_by("grant") {
        format!("those that it selects are {NOT_PASSED}")
    } else if any_cut_by("allow") {
        "the policy's \"allow\" leaves out those that it selects".to_owned()
    } else if outcomes
        .iter()
        .all(|outcome| *outcome == Outcome::LeftAlone)
    {
        format!(
            "{} selects among Mellanox devices, and this host has none",
            request.scope
        )
    } else if request.allocated.is_empty()
        && request
            .selection
            .parts()
            .any(|part| *part == Part::Allocated)
    {
        "it selects \"allocated\", but no device plugin has set a PCIDEVICE_* variable".to_owned()
    } else {
        format!(
            "{} matches no usable device (`rdma-hook list` shows them)",
            request.scope
        )
    }
}
