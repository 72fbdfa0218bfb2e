//! When a container gets less than it asked for: a warning, or a refusal.

use std::collections::BTreeMap;

use super::{
    Access, MIN_DEVICES, Needs, OnUnavailable, Origin, Outcome, Policy, Problem, ProblemKind,
    Request, Requirement, Row, View,
};
use crate::host::{Class, Device, Host, Status};
use crate::phrase::{counted, first_few, joined};
use crate::selection::Part;

const ADDRESSES_SHOWN: usize = 4;
const NOT_PASSED: &str =
    "not passed by the runtime, while the policy's \"grant\" is off (the default in Kubernetes)";
const ASK_PLUGIN: &str = "the node's devices are not passed by the runtime, and the policy's \
    \"grant\" is off; request the RDMA device plugin's resource in the container's \
    resources.limits";
const ASK_SLURM: &str = "ask the scheduler for them, as with --gres=nic:1";

/// What the result is measured against.
pub struct Demand<'a> {
    pub origin: Origin,
    pub needs: &'a Needs,
    pub on_unavailable: OnUnavailable,
    pub wanted: Wanted<'a>,
    /// The request has `near=gpus`, and the container has no GPU.
    pub lacks_gpus: bool,
    pub lacks_plugins_resource: bool,
}

pub enum Wanted<'a> {
    Nothing,
    /// The devices whose nodes the config passes.
    Passed,
    Requested(&'a Request),
}

impl<'a> Demand<'a> {
    pub fn of_request(
        request: &'a Request,
        policy: &Policy,
        access: &Access,
        lacks_gpus: bool,
    ) -> Self {
        Self {
            origin: request.origin,
            needs: &request.needs,
            on_unavailable: policy.on_unavailable,
            wanted: Wanted::Requested(request),
            lacks_gpus,
            lacks_plugins_resource: access.lacks_plugins_resource && !request.selection.is_none(),
        }
    }
}

pub fn problems(host: &Host, rows: &[Row], view: &View, demand: &Demand) -> Vec<Problem> {
    let given = rows.iter().filter(|row| row.outcome.is_given()).count();
    let mut problems = Vec::from_iter(unavailable(rows, demand));
    problems.extend(too_few(host, rows, demand, given));
    // A refusal has said it all.
    if !problems.is_empty() {
        return problems;
    }

    if given == 0 && !expects_no_device(host, rows, demand) {
        let cause = cause_of_no_device(host, rows, demand);
        let message = format!("the container gets no RDMA device: {cause}");
        problems.push(ProblemKind::Shortfall.saying(message));
    } else if let Some(skipped) = skipped(rows) {
        problems.push(ProblemKind::Shortfall.saying(skipped));
    }
    problems.extend(faulty_nodes(view));
    problems
}

/// `skipped 2 RDMA devices held in another network namespace: …`
pub fn skipped(rows: &[Row]) -> Option<String> {
    sum_up(rows.iter()).map(|summary| format!("skipped {summary}"))
}

pub fn faulty_nodes(view: &View) -> Option<Problem> {
    if view.faulty_nodes.is_empty() {
        return None;
    }
    let paths = first_few(
        view.faulty_nodes.iter().map(|node| node.path()),
        ADDRESSES_SHOWN,
    );
    let message =
        format!("left out {paths}: missing on the host, or not the device that sysfs names");
    Some(ProblemKind::FaultyNode.saying(message))
}

fn unavailable(rows: &[Row], demand: &Demand) -> Option<Problem> {
    let skipped = rows
        .iter()
        .filter(|row| matches!(row.outcome, Outcome::Skipped(_)));
    let refused = sum_up(skipped.filter(|row| demand.on_unavailable.refuses(row.device)))?;
    Some(ProblemKind::Unavailable.saying(format!(
        "{}: cannot give {refused}; the policy says on_unavailable = \"{}\": free or repair \
         them, or leave them out",
        demand.origin,
        demand.on_unavailable.name()
    )))
}

fn too_few(host: &Host, rows: &[Row], demand: &Demand, given: usize) -> Option<Problem> {
    let minimum = demand.needs.min_devices;
    if given < minimum {
        let denied = count(rows, Outcome::Denied);
        let cause = match skipped(rows) {
            _ if demand.lacks_plugins_resource => {
                format!(": {}", cause_of_no_device(host, rows, demand))
            }
            Some(skipped) => format!(": {skipped}"),
            None if given == 0 => format!(": {}", why_none(host, rows, demand)),
            None if denied > 0 => format!(": {denied} more would be {}", Status::Denied),
            None => String::new(),
        };
        return Some(ProblemKind::TooFew.saying(format!(
            "{MIN_DEVICES} is {minimum}, but the container would get {}{cause}",
            counted(given, "usable device")
        )));
    }
    let required = demand.needs.demand(Requirement::Device, given)?;
    (given == 0).then(|| {
        let cause = cause_of_no_device(host, rows, demand);
        ProblemKind::TooFew.saying(format!(
            "{required}, but the container would get no RDMA device: {cause}"
        ))
    })
}

fn count(rows: &[Row], outcome: Outcome) -> usize {
    rows.iter().filter(|row| row.outcome == outcome).count()
}

/// `all` on a host without RDMA is no problem, so that one value fits a whole fleet.
fn expects_no_device(host: &Host, rows: &[Row], demand: &Demand) -> bool {
    let request = match demand.wanted {
        Wanted::Nothing => return true,
        Wanted::Passed => return !host.has_rdma_hardware(),
        Wanted::Requested(request) => request,
    };
    let selection = &request.selection;
    if request.origin != Origin::SiteDefault {
        return selection.is_none() || (selection.is_all() && !host.has_rdma_hardware());
    }
    // A job that asked neither the scheduler nor the hook for a NIC misses none.
    let was_allocated_none =
        selection.uses_allocated() || demand.lacks_gpus || count(rows, Outcome::Denied) > 0;
    selection.is_none()
        || !host.has_rdma_hardware()
        || (was_allocated_none && skipped(rows).is_none())
}

fn cause_of_no_device(host: &Host, rows: &[Row], demand: &Demand) -> String {
    if demand.lacks_plugins_resource && !host.devices().is_empty() {
        return ASK_PLUGIN.to_owned();
    }
    match skipped(rows) {
        Some(skipped) if is_because_of_held_devices(host, rows, &demand.wanted) => format!(
            "{skipped}; in exclusive namespace mode (`rdma system`) a device works in one network \
             namespace only, so use the host's network or move a VF into the container's"
        ),
        // The reason for the skip is the whole cause, and is said once.
        Some(skipped) if skipped.contains(NOT_PASSED) => skipped,
        Some(skipped) => format!("{}; {skipped}", why_none(host, rows, demand)),
        None => why_none(host, rows, demand),
    }
}

fn is_because_of_held_devices(host: &Host, rows: &[Row], wanted: &Wanted) -> bool {
    if !rows
        .iter()
        .any(|row| row.outcome == Outcome::Skipped(Status::Held))
    {
        return false;
    }
    // A held device counts as selected by any property that it hides. So if a selection with
    // properties passed over usable devices, the properties are the likelier cause.
    match wanted {
        Wanted::Requested(request) if !request.selection.parts().all(Part::names_devices) => {
            !host.devices().iter().any(Device::is_usable)
        }
        _ => true,
    }
}

/// `2 RDMA devices held in another network namespace: 0000:01:00.1 (mlx5_2), …`, for each reason.
fn sum_up<'a>(rows: impl Iterator<Item = &'a Row<'a>>) -> Option<String> {
    let mut by_reason: BTreeMap<String, Vec<&Device>> = BTreeMap::new();
    for row in rows {
        let reason = match row.outcome {
            Outcome::Skipped(status) => status.to_string(),
            Outcome::Denied if row.is_named() => Status::Denied.to_string(),
            Outcome::NotPassed if row.is_named() => NOT_PASSED.to_owned(),
            _ => continue,
        };
        by_reason.entry(reason).or_default().push(row.device);
    }
    let mut summaries = Vec::new();
    for (reason, devices) in by_reason {
        let labels = first_few(devices.iter().map(|device| device.label()), ADDRESSES_SHOWN);
        summaries.push(format!(
            "{} {reason}: {labels}",
            counted(devices.len(), "RDMA device")
        ));
    }
    (!summaries.is_empty()).then(|| joined(summaries, "; "))
}

fn why_none(host: &Host, rows: &[Row], demand: &Demand) -> String {
    if !host.has_class(Class::Verbs) {
        return "the kernel module ib_uverbs is not loaded (modprobe ib_uverbs)".to_owned();
    }
    if host.devices().is_empty() {
        return "this host has none".to_owned();
    }
    let Wanted::Requested(request) = demand.wanted else {
        return "its config passes the verbs node of no usable device".to_owned();
    };
    let origin = request.origin;
    if request.selection.is_none() {
        format!("{origin} is \"none\"")
    } else if count(rows, Outcome::Denied) > 0 {
        format!("those that it selects are {}; {ASK_SLURM}", Status::Denied)
    } else if count(rows, Outcome::NotPassed) > 0 {
        format!("those that it selects are {NOT_PASSED}")
    } else if count(rows, Outcome::NotAllowed) > 0 {
        "the policy's \"allow\" leaves out those that it selects".to_owned()
    } else if count(rows, Outcome::LeftAlone) == rows.len() {
        format!("{origin} selects among Mellanox devices, and this host has none")
    } else if demand.lacks_gpus {
        format!("{origin} selects near=gpus, and the container has no GPU")
    } else if request.selection.uses_allocated() && request.allocated.is_empty() {
        why_none_is_allocated(host, origin)
    } else {
        format!("{origin} matches no usable device (`rdma-hook list` shows them)")
    }
}

fn why_none_is_allocated(host: &Host, origin: Origin) -> String {
    let mut devices = host.devices().iter();
    if devices.any(|device| device.status() == Status::Denied) {
        return format!(
            "{origin} selects \"allocated\", but the devices are {}; {ASK_SLURM}",
            Status::Denied
        );
    }
    format!(
        "{origin} selects \"allocated\", but no device plugin has set a PCIDEVICE_* variable, and \
         the runtime passes no device that matches"
    )
}
