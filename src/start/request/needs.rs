//! What one container must get, from its own variables and from the policy.

use std::collections::BTreeSet;

use anyhow::Result;

use super::origin::Origin;
use super::variables::{REQUIRE, SearchPath, Variables};
use crate::start::policy::{Policy, Requirement};

/// What one container must get, or else not start.
#[derive(Clone, Debug, Default)]
pub(crate) struct Needs {
    pub min_devices: usize,
    own: BTreeSet<Requirement>,
    of_policy: BTreeSet<Requirement>,
    /// Where `library` is to look.
    pub search_path: SearchPath,
}

impl Needs {
    pub(crate) fn of(
        variables: &Variables,
        policy: &Policy,
        origin: Origin,
        asks_for_none: bool,
    ) -> Result<Self> {
        let mut of_policy = policy.require.clone();
        // A site that requires a device does not mean to stop the containers that want none.
        if asks_for_none || origin == Origin::SiteDefault {
            of_policy.remove(&Requirement::Device);
        }
        Ok(Self {
            min_devices: variables.min_devices()?,
            own: variables.requirements()?,
            of_policy,
            search_path: variables.search_path(),
        })
    }

    /// From now on any number of devices will do.
    pub(crate) fn stop_counting(&mut self) {
        self.min_devices = 0;
        self.own.remove(&Requirement::Device);
        self.of_policy.remove(&Requirement::Device);
    }

    pub(crate) fn words(&self) -> impl Iterator<Item = Requirement> {
        self.own.union(&self.of_policy).copied()
    }

    pub(crate) fn includes(&self, requirement: Requirement) -> bool {
        self.own.contains(&requirement) || self.of_policy.contains(&requirement)
    }

    /// How a refusal starts, if a container that is given `count` devices must meet `requirement`.
    pub(crate) fn who_asks_for(&self, requirement: Requirement, count: usize) -> Option<String> {
        // To the policy, the libraries and limits of a container without a device do not matter.
        let policy_cares = count > 0 || requirement == Requirement::Device;
        let author = if self.own.contains(&requirement) {
            REQUIRE
        } else if self.of_policy.contains(&requirement) && policy_cares {
            "the policy's \"require\""
        } else {
            return None;
        };
        Some(format!("{author} asks for \"{requirement}\""))
    }
}
