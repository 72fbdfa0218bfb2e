//! When a container gets less than it asked for: a warning, or a refusal.

use super::access::Access;
use super::allocation::Allocation;
use super::causes::{
    ADDRESSES_SHOWN, NOT_PASSED, missing_hardware, skipped_among, sum_up, why_host_has_none,
};
use super::problem::{Problem, ProblemKind};
use super::row::{Outcome, Row};
use crate::check::{Culprit, Failure, ONLY_NVSWITCH_MANAGEMENT};
use crate::host::{Device, Function, Host, Status};
use crate::phrase::{counted, first_few};
use crate::policy::{Policy, Requirement, Requirements};
use crate::selection::Part;
use crate::start::request::{Origin, Request};
use crate::variables::MIN_DEVICES;

const ASK_PLUGIN: &str = "the node's devices are not passed by the runtime, and the policy's \
    \"grant\" is off; request the RDMA device plugin's resource in the container's \
    resources.limits";
const ASK_SLURM: &str = "ask the scheduler for them, as with --gres=nic:1";

/// What a container gets, beside what it is measured against.
pub(crate) struct Shortfall<'a> {
    pub host: &'a Host,
    pub rows: &'a [Row<'a>],
    /// `None` where the container wants the devices whose nodes its config passes.
    pub request: Option<&'a Request>,
    pub origin: Origin,
    pub requirements: &'a Requirements,
    pub policy: &'a Policy,
    pub access: &'a Access<'a>,
    /// The request has `near=gpus`, and the container has no GPU.
    pub lacks_gpus: bool,
    /// Cards without a driver that the request would have chosen. They count as broken devices.
    pub dead_cards: &'a [Function],
}

impl Shortfall<'_> {
    pub(crate) fn problems(&self) -> Vec<Problem> {
        // A container that has asked for nothing misses nothing.
        if self.origin == Origin::SiteAllow {
            return Vec::new();
        }
        let mut refusals = Vec::from_iter(self.unavailable());
        refusals.extend(self.too_few().or_else(|| self.misses_its_allocation()));
        // A refusal has said it all.
        if !refusals.is_empty() {
            return refusals;
        }

        let warning = if self.has_no_device() && !self.expects_no_device() {
            let cause = self.cause_of_no_device();
            Some(format!("the container gets no RDMA device: {cause}"))
        } else {
            self.skipped()
        };
        Vec::from_iter(warning.map(|warning| ProblemKind::Warning.saying(warning)))
    }

    /// Why the container gets no device, if that fails the word `device`. A site that requires a
    /// device does not mean to stop the containers that are meant to have none.
    pub(crate) fn unmet_device(&self, asks_for_none: bool) -> Option<Failure> {
        if !self.requirements.includes(Requirement::Device) || !self.has_no_device() {
            return None;
        }
        let is_excused = asks_for_none || self.default_is_meant_to_be_empty();
        let is_jobs_own = self.requirements.own.contains(&Requirement::Device);
        (is_jobs_own || !is_excused).then(|| self.culprit().because(self.cause_of_no_device()))
    }

    /// Whose fault it is that there are too few devices.
    fn culprit(&self) -> Culprit {
        // Then it is the container's own network that keeps every device from it.
        let are_all_held =
            self.is_because_of_held_devices() && !self.host.devices().iter().any(Device::is_usable);
        let lacks_hardware = self.host.devices().is_empty()
            || self.has_only_nvswitch_management()
            || missing_hardware(self.host).is_some();
        let was_not_allotted = self.lacks_gpus
            || self.lacks_plugins_resource()
            || self.count(Outcome::Denied) + self.count(Outcome::NotPassed) > 0;
        if self.has_unavailable() && !are_all_held {
            Culprit::Node
        } else if was_not_allotted || are_all_held {
            Culprit::Job
        } else if lacks_hardware {
            Culprit::Node
        } else {
            self.origin.culprit()
        }
    }

    fn given(&self) -> usize {
        self.rows
            .iter()
            .filter(|row| row.outcome.is_given())
            .count()
    }

    /// Under `MELLANOX_VISIBLE_DEVICES` a container keeps the other vendors' devices that it has.
    fn has_no_device(&self) -> bool {
        let keeps = |row: &Row| {
            row.outcome == Outcome::LeftAlone
                && self.access.has_already(row.device)
                && row.device.is_usable()
        };
        self.given() == 0 && !self.rows.iter().any(keeps)
    }

    fn unavailable(&self) -> Option<Problem> {
        let mode = self.policy.on_unavailable;
        let is_refused = |row: &&Row| {
            matches!(row.outcome, Outcome::Skipped(_)) && mode.refuses(&row.device.function)
        };
        let cards = self.dead_cards.iter().filter(|card| mode.refuses(card));
        let refused = sum_up(self.rows.iter().filter(is_refused), cards)?;
        Some(ProblemKind::Unavailable.saying(format!(
            "{}: cannot give {refused}; the policy says on_unavailable = \"{mode}\": free or repair \
             them, or leave them out",
            self.origin
        )))
    }

    fn too_few(&self) -> Option<Problem> {
        let (given, minimum) = (self.given(), self.requirements.min_devices);
        if given >= minimum {
            return None;
        }
        let denied = self.count(Outcome::Denied);
        let cause = match self.skipped() {
            _ if self.lacks_plugins_resource() => format!(": {}", self.cause_of_no_device()),
            Some(skipped) => format!(": {skipped}"),
            None if given == 0 => format!(": {}", self.why_none()),
            None if denied > 0 => format!(": {denied} more would be {}", Status::Denied),
            None => String::new(),
        };
        Some(ProblemKind::TooFew(self.culprit()).saying(format!(
            "{MIN_DEVICES} is {minimum}, but the container would get {}{cause}",
            counted(given, "usable device")
        )))
    }

    /// A job that has been given devices, and whose own request picks none of them, has made a
    /// mistake. One whose choice is held or broken has not.
    fn misses_its_allocation(&self) -> Option<Problem> {
        let request = self.request?;
        let is_jobs_choice = self.origin != Origin::SiteDefault && !request.selection.is_none();
        if !is_jobs_choice || !self.has_no_device() || self.has_unavailable() {
            return None;
        }
        let allocation = Allocation::of(self.host, &request.variables, self.access);
        let picked = allocation.picked(self.host, &request.variables);
        let is_allowed = |device: &&Device| {
            self.rows
                .get(device.index)
                .is_some_and(|row| row.outcome != Outcome::NotAllowed)
        };
        if !picked.iter().any(is_allowed) {
            return None;
        }
        Some(ProblemKind::TooFew(Culprit::Job).saying(format!(
            "{} selects none of the devices that the container was given: {}; select among those, or \
             set RDMA_VISIBLE_DEVICES to allocated or none",
            self.origin,
            first_few(picked.iter().map(|device| device.index_and_label()), 2 * ADDRESSES_SHOWN)
        )))
    }

    /// `all` on a host without RDMA is no problem, so that one value fits a whole fleet.
    fn expects_no_device(&self) -> bool {
        let Some(Request { selection, .. }) = self.request else {
            return self.access.passed.is_empty() || !self.host.has_rdma_hardware();
        };
        selection.is_none()
            || self.default_is_meant_to_be_empty()
            || (selection.is_all() && self.is_node_without_rdma())
    }

    fn default_is_meant_to_be_empty(&self) -> bool {
        let Some(request) = self.request.filter(|_| self.origin == Origin::SiteDefault) else {
            return false;
        };
        // A job that asked neither the scheduler nor the hook for a NIC misses none.
        let allocation = Allocation::of(self.host, &request.variables, self.access);
        let follows_scheduler =
            request.selection.uses_allocated() || matches!(allocation, Allocation::OpenToCgroup);
        let got_no_nic = follows_scheduler && allocation.is_empty(self.host, &request.variables);
        ((got_no_nic || self.lacks_gpus) && !self.has_unavailable()) || self.is_node_without_rdma()
    }

    /// A card that has fallen off the bus leaves no trace, but for the policy's `[expect]`.
    fn is_node_without_rdma(&self) -> bool {
        (!self.host.has_rdma_hardware() || self.has_only_nvswitch_management())
            && self.policy.expect.iter().all(|line| line.least == 0)
            && self.host.without_verbs().is_empty()
            && self.host.cards_without_driver().is_empty()
    }

    fn has_only_nvswitch_management(&self) -> bool {
        let devices = self.host.devices();
        !devices.is_empty()
            && devices
                .iter()
                .all(|device| self.host.manages_nvswitches(device))
    }

    fn has_unavailable(&self) -> bool {
        !self.dead_cards.is_empty()
            || self
                .rows
                .iter()
                .any(|row| matches!(row.outcome, Outcome::Skipped(_)))
    }

    fn skipped(&self) -> Option<String> {
        skipped_among(self.rows, self.dead_cards)
    }

    fn cause_of_no_device(&self) -> String {
        if self.lacks_plugins_resource() && !self.host.devices().is_empty() {
            return ASK_PLUGIN.to_owned();
        }
        match self.skipped() {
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
        if self.host.devices().is_empty() {
            return why_host_has_none(self.host, self.policy);
        }
        let Some(request) = self.request.filter(|_| self.origin != Origin::Cdi) else {
            return "its config passes the verbs node of no usable device".to_owned();
        };
        let origin = self.origin;
        if request.selection.is_none() {
            format!("{origin} is \"none\"")
        } else if self.has_only_nvswitch_management() {
            ONLY_NVSWITCH_MANAGEMENT.to_owned()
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
        } else if self.has_unavailable() {
            format!("{origin} matches no usable device")
        } else if let Some(cause) = self.why_none_is_allocated(request) {
            cause
        } else if let Some(cause) = missing_hardware(self.host) {
            format!("{origin} matches no usable device, and {cause}")
        } else {
            format!("{origin} matches no usable device (`rdma-hook list` shows them)")
        }
    }

    fn why_none_is_allocated(&self, request: &Request) -> Option<String> {
        let allocation = Allocation::of(self.host, &request.variables, self.access);
        if !request.selection.uses_allocated()
            || !allocation.is_empty(self.host, &request.variables)
        {
            return None;
        }
        let cause = match allocation {
            Allocation::OpenToCgroup => format!("the devices are {}; {ASK_SLURM}", Status::Denied),
            _ => "no PCIDEVICE_* variable names an RDMA device, and the runtime passes none"
                .to_owned(),
        };
        Some(format!(
            "{} selects \"allocated\", but {cause}",
            self.origin
        ))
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
