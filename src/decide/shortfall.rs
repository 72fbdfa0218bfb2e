//! When a container gets less than it asked for: a warning, or a refusal.

use std::collections::BTreeMap;

use super::{
    MIN_DEVICES, OnUnavailable, Origin, Outcome, Policy, Problem, ProblemKind, Request, Row, View,
};
use crate::host::{Class, Device, Host, Status};
use crate::phrase::{counted, first_few, joined};
use crate::selection::Part;

const ADDRESSES_SHOWN: usize = 4;
const NOT_PASSED: &str =
    "not passed by the runtime, while the policy's \"grant\" is off (the default in Kubernetes)";

/// What the result is measured against.
pub struct Demand<'a> {
    pub origin: Origin,
    pub min_devices: usize,
    pub on_unavailable: OnUnavailable,
    pub wanted: Wanted<'a>,
}

pub enum Wanted<'a> {
    Nothing,
    /// The devices whose nodes the config passes.
    Passed,
    Requested(&'a Request),
}

impl<'a> Demand<'a> {
    pub fn of_request(request: &'a Request, policy: &Policy) -> Self {
        Self {
            origin: request.origin,
            min_devices: request.min_devices,
            on_unavailable: policy.on_unavailable,
            wanted: Wanted::Requested(request),
        }
    }
}

pub fn problems(host: &Host, rows: &[Row], view: &View, demand: &Demand) -> Vec<Problem> {
    let given = rows.iter().filter(|row| row.outcome.is_given()).count();
    let skipped = skipped(rows);
    let mut problems = Vec::from_iter(unavailable(rows, demand));
    if given < demand.min_devices {
        let cause = match &skipped {
            Some(skipped) => format!(": {skipped}"),
            None if given == 0 => format!(": {}", why_none(host, rows, demand)),
            None => String::new(),
        };
        problems.push(ProblemKind::TooFew.saying(format!(
            "{MIN_DEVICES} is {}, but the container would get {}{cause}",
            demand.min_devices,
            counted(given, "usable device")
        )));
    }
    // A refusal has said it all.
    if !problems.is_empty() {
        return problems;
    }

    if given == 0 && !expects_no_device(host, &demand.wanted) {
        problems.push(no_device(host, rows, demand, skipped));
    } else if let Some(skipped) = skipped {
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

/// `all` on a host without RDMA is no problem, so that one value fits a whole fleet.
fn expects_no_device(host: &Host, wanted: &Wanted) -> bool {
    match wanted {
        Wanted::Nothing => true,
        Wanted::Passed => !host.has_rdma_hardware(),
        Wanted::Requested(Request { selection, .. }) => {
            selection.is_none() || (selection.is_all() && !host.has_rdma_hardware())
        }
    }
}

fn no_device(host: &Host, rows: &[Row], demand: &Demand, skipped: Option<String>) -> Problem {
    let cause = match skipped {
        Some(skipped) if is_because_of_held_devices(host, rows, &demand.wanted) => format!(
            "{skipped}; in exclusive namespace mode (`rdma system`) a device works in one network \
             namespace only, so use the host's network or move a VF into the container's"
        ),
        Some(skipped) => format!("{}; {skipped}", why_none(host, rows, demand)),
        None => why_none(host, rows, demand),
    };
    ProblemKind::Shortfall.saying(format!("the container gets no RDMA device: {cause}"))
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
    if rows.iter().any(|row| row.outcome == Outcome::NotPassed) {
        format!("those that it selects are {NOT_PASSED}")
    } else if rows.iter().any(|row| row.outcome == Outcome::NotAllowed) {
        "the policy's \"allow\" leaves out those that it selects".to_owned()
    } else if rows.iter().all(|row| row.outcome == Outcome::LeftAlone) {
        format!("{origin} selects among Mellanox devices, and this host has none")
    } else if request.allocated.is_empty()
        && request
            .selection
            .parts()
            .any(|part| *part == Part::Allocated)
    {
        "it selects \"allocated\", but no device plugin has set a PCIDEVICE_* variable".to_owned()
    } else {
        format!("{origin} matches no usable device (`rdma-hook list` shows them)")
    }
}
