//! What the hook has to do for one container.

use crate::policy::Policy;
use crate::selection::Scope;
use crate::start::decide::EarlierChoice;
use crate::start::request::{Container, Needs, Request};
use crate::start::view::StoredPin;

pub(crate) struct Start {
    pub container: Container,
    pub policy: Policy,
    pub task: Task,
}

pub(crate) enum Task {
    /// The devices are still to be selected.
    Choose(Request),
    /// The config passes their nodes already, and the pins say whose those were.
    Verify(EarlierChoice, Vec<StoredPin>),
}

impl Task {
    pub(crate) fn scope(&self) -> Scope {
        match self {
            Self::Choose(request) => request.scope,
            Self::Verify(earlier, _) => earlier.scope,
        }
    }

    pub(crate) fn needs(&self) -> &Needs {
        match self {
            Self::Choose(request) => &request.needs,
            Self::Verify(earlier, _) => &earlier.needs,
        }
    }

    /// For a run of the hook that another follows, which will count the devices of both.
    pub(crate) fn leave_counting_to_next_run(&mut self) {
        match self {
            Self::Choose(request) => request.needs.stop_counting(),
            Self::Verify(earlier, _) => earlier.needs.stop_counting(),
        }
    }
}
