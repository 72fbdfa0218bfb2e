//! When a container gets less than it asked for: a warning, or a refusal.

use std::collections::BTreeMap;

use super::access::Access;
use super::problem::{Problem, ProblemKind};
use super::row::{Outcome, Row};
use crate::start::host::{Class, Device, Host, Status};
use crate::start::phrase::{counted, first_few, joined};
use crate::start::policy::{OnUnavailable, Requirement};
use crate::start::request::{MIN_DEVICES, Needs, Origin, Request};
use crate::start::selection::Part;

const ADDRESSES_SHOWN: usize = 4;
const NOT_PASSED: &str =
    "not passed by the runtime, while the policy's \"grant\" is off (the default in Kubernetes)";
const ASK_PLUGIN: &str = "the node's devices are not passed by the runtime, and the policy's \
    \"grant\" is off; request the RDMA device plugin's resource in the container's \
    resources.limits";
const ASK_SLURM: &str = "ask the scheduler for them, as with --gres=nic:1";

/// What a container gets, beside what it is measured against.
pub(crate) struct Tally<'a> {
    pub host: &'a Host,
    pub rows: &'a [Row<'a>],
    /// `None` where the container wants the devices whose nodes its config passes.
    pub request: Option<&'a Request>,
    pub origin: Origin,
    pub needs: &'a Needs,
    pub on_unavailable: OnUnavailable,
    pub access: &'a Access<'a>,
    /// The request has `near=gpus`, and the container has no GPU.
    pub lacks_gpus: bool,
}

impl Tally<'_> {
    pub(crate) fn problems(&self) -> Vec<Problem> {
        let given = self
            .rows
            .iter()
            .filter(|row| row.outcome.is_given())
            .count();
        let mut refusals = Vec::from_iter(self.unavailable());
        refusals.extend(self.too_few(given));
        // A refusal has said it all.
        if !refusals.is_empty() {
            return refusals;
        }

        let warning = if given == 0 && !self.expects_no_device() {
            let cause = self.cause_of_no_device();
            Some(format!("the container gets no RDMA device: {cause}"))
        } else {
            skipped_among(self.rows)
        };
        Vec::from_iter(warning.map(|warning| ProblemKind::Shortfall.saying(warning)))
    }

    fn unavailable(&self) -> Option<Problem> {
        let is_refused = |row: &&Row| {
            matches!(row.outcome, Outcome::Skipped(_)) && self.on_unavailable.refuses(row.device)
        };
        let refused = sum_up(self.rows.iter().filter(is_refused))?;
        Some(ProblemKind::Unavailable.saying(format!(
            "{}: cannot give {refused}; the policy says on_unavailable = \"{}\": free or repair \
             them, or leave them out",
            self.origin, self.on_unavailable
        )))
    }

    fn too_few(&self, given: usize) -> Option<Problem> {
        let minimum = self.needs.min_devices;
        if given < minimum {
            let denied = self.count(Outcome::Denied);
            let cause = match skipped_among(self.rows) {
                _ if self.lacks_plugins_resource() => format!(": {}", self.cause_of_no_device()),
                Some(skipped) => format!(": {skipped}"),
                None if given == 0 => format!(": {}", self.why_none()),
                None if denied > 0 => format!(": {denied} more would be {}", Status::Denied),
                None => String::new(),
            };
            return Some(ProblemKind::TooFew.saying(format!(
                "{MIN_DEVICES} is {minimum}, but the container would get {}{cause}",
                counted(given, "usable device")
            )));
        }
        (given == 0 && self.needs.wants_a_device).then(|| {
            let required = self.needs.words.who_asks_for(Requirement::Device);
            let cause = self.cause_of_no_device();
            ProblemKind::TooFew.saying(format!(
                "{required}, but the container would get no RDMA device: {cause}"
            ))
        })
    }

    /// `all` on a host without RDMA is no problem, so that one value fits a whole fleet.
    fn expects_no_device(&self) -> bool {
        let Some(Request { selection, .. }) = self.request else {
            return self.access.passed.is_empty() || !self.host.has_rdma_hardware();
        };
        if self.origin != Origin::SiteDefault {
            return selection.is_none() || (selection.is_all() && !self.host.has_rdma_hardware());
        }
        // A job that asked neither the scheduler nor the hook for a NIC misses none.
        let was_allocated_none =
            selection.uses_allocated() || self.lacks_gpus || self.count(Outcome::Denied) > 0;
        selection.is_none()
            || !self.host.has_rdma_hardware()
            || (was_allocated_none && skipped_among(self.rows).is_none())
    }

    fn cause_of_no_device(&self) -> String {
        if self.lacks_plugins_resource() && !self.host.devices().is_empty() {
            return ASK_PLUGIN.to_owned();
        }
        match skipped_among(self.rows) {
            Some(skipped) if self.is_because_of_held_devices() => format!(
                "{skipped}; in exclusive namespace mode (`rdma system`) a device works in one \
                 network namespace only, so use the host's network or move a VF into the \
                 container's"
            ),
            // The reason for the skip is the whole cause, and is said once.
            Some(skipped) if skipped.contains(NOT_PASSED) => skipped,
            Some(skipped) => format!("{}; {skipped}", self.why_none()),
            None => self.why_none(),
        }
    }

    fn is_because_of_held_devices(&self) -> bool {
        if self.count(Outcome::Skipped(Status::Held)) == 0 {
            return false;
        }
        // A held device counts as selected by any property that it hides. So if a selection with
        // properties passed over usable devices, the properties are the likelier cause.
        let has_properties =
            |request: &Request| !request.selection.parts().all(Part::names_devices);
        !(self.request.is_some_and(has_properties)
            && self.host.devices().iter().any(Device::is_usable))
    }

    fn why_none(&self) -> String {
        if !self.host.has_class(Class::Verbs) {
            return "the kernel module ib_uverbs is not loaded (modprobe ib_uverbs)".to_owned();
        }
        if self.host.devices().is_empty() {
            return "this host has none".to_owned();
        }
        let Some(request) = self.request else {
            return "its config passes the verbs node of no usable device".to_owned();
        };
        let origin = self.origin;
        if request.selection.is_none() {
            format!("{origin} is \"none\"")
        } else if self.count(Outcome::Denied) > 0 {
            format!("those that it selects are {}; {ASK_SLURM}", Status::Denied)
        } else if self.count(Outcome::NotPassed) > 0 {
            format!("those that it selects are {NOT_PASSED}")
        } else if self.count(Outcome::NotAllowed) > 0 {
            "the policy's \"allow\" leaves out those that it selects".to_owned()
        } else if self.count(Outcome::LeftAlone) == self.rows.len() {
            format!("{origin} selects among Mellanox devices, and this host has none")
        } else if self.lacks_gpus {
            format!("{origin} selects near=gpus, and the container has no GPU")
        } else if request.selection.uses_allocated() && request.allocated.is_empty() {
            self.why_none_is_allocated()
        } else {
            format!("{origin} matches no usable device (`rdma-hook list` shows them)")
        }
    }

    fn why_none_is_allocated(&self) -> String {
        let origin = self.origin;
        let mut devices = self.host.devices().iter();
        if devices.any(|device| device.status() == Status::Denied) {
            return format!(
                "{origin} selects \"allocated\", but the devices are {}; {ASK_SLURM}",
                Status::Denied
            );
        }
        format!(
            "{origin} selects \"allocated\", but no device plugin has set a PCIDEVICE_* variable, \
             and the runtime passes no device that matches"
        )
    }

    fn lacks_plugins_resource(&self) -> bool {
        let wants_some = self.request.is_some_and(|it| !it.selection.is_none());
        self.access.lacks_plugins_resource && wants_some
    }

    fn count(&self, outcome: Outcome) -> usize {
        self.rows
            .iter()
            .filter(|row| row.outcome == outcome)
            .count()
    }
}

/// `skipped 2 RDMA devices held in another network namespace: …`
pub(crate) fn skipped_among(rows: &[Row]) -> Option<String> {
    sum_up(rows.iter()).map(|summary| format!("skipped {summary}"))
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
