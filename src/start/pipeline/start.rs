//! What the hook has to do for one container.

use crate::host::{Device, Host};
use crate::policy::{Policy, Requirements};
use crate::selection::{Scope, Term};
use crate::start::decide::{Access, Allocation, EarlierChoice, FoundNodes};
use crate::start::request::{Container, Origin, Request};
use crate::start::view::StoredPin;
use crate::variables::Variables;

pub(crate) struct Start {
    pub container: Container,
    pub policy: Policy,
    pub task: Task,
    /// Whose the config's nodes were when they were written into it, by who has chosen them.
    pub stored_pins: Vec<(Origin, Vec<StoredPin>)>,
}

pub(crate) enum Task {
    /// The devices are still to be selected.
    Choose(Request),
    /// The config passes their nodes already.
    Verify(EarlierChoice),
}

impl Start {
    pub(crate) fn for_request(container: Container, policy: Policy, request: Request) -> Self {
        Self {
            container,
            policy,
            task: Task::Choose(request),
            stored_pins: Vec::new(),
        }
    }

    /// A privileged pod can be given other pods' devices too. Its own are those that it names, or was allocated.
    pub(super) fn own_among<'a>(&self, mut given: Vec<&'a Device>, host: &Host) -> Vec<&'a Device> {
        let (container, variables) = (&self.container, self.task.variables());
        let names_each = || {
            let selection = variables.selection().ok().flatten();
            selection.is_some_and(|(it, _)| it.include.iter().all(Term::is_name))
        };
        if !container.is_privileged_pod || names_each() {
            return given;
        }
        if !container.shows_allocation(variables) {
            return Vec::new();
        }
        let access = Access::for_request(container, &self.policy, &FoundNodes::default());
        let allocation = Allocation::of(host, variables, &access);
        // Where there are VFs, no pod owns every device.
        let mut devices = host.devices().iter();
        if devices
            .clone()
            .any(|it| it.function.carved_from().is_some())
            && devices.all(|it| allocation.has(it))
        {
            return Vec::new();
        }
        given.retain(|device| allocation.has(device));
        given
    }

    /// Takes over the work of another call of the hook in the same config.
    pub(crate) fn take_over(&mut self, other: Self) {
        let requirements = match &mut self.task {
            Task::Choose(request) => &mut request.requirements,
            Task::Verify(earlier) => &mut earlier.requirements,
        };
        requirements.add_policy_of(other.task.requirements());
        self.policy.memlock = self.policy.memlock.max(other.policy.memlock);
        self.stored_pins.extend(other.stored_pins);
        if matches!(other.task, Task::Verify(_)) {
            self.container.promised = other.container.passed;
        }
    }
}

impl Task {
    pub(crate) fn scope(&self) -> Scope {
        match self {
            Self::Choose(request) => request.scope,
            Self::Verify(earlier) => earlier.scope,
        }
    }

    pub(crate) fn origin(&self) -> Origin {
        match self {
            Self::Choose(request) => request.origin,
            Self::Verify(earlier) => earlier.origin,
        }
    }

    pub(crate) fn requirements(&self) -> &Requirements {
        match self {
            Self::Choose(request) => &request.requirements,
            Self::Verify(earlier) => &earlier.requirements,
        }
    }

    pub(crate) fn variables(&self) -> &Variables {
        match self {
            Self::Choose(request) => &request.variables,
            Self::Verify(earlier) => &earlier.variables,
        }
    }
}
