//! What one container must get, from its own variables and from the policy.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::origin::Origin;
use super::variables::{REQUIRE, Variables};
use crate::start::policy::{Policy, Requirement};

const BY_POLICY: &str = "the policy's \"require\"";

/// The requirements, by who has asked for them.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Words {
    pub own: BTreeSet<Requirement>,
    pub of_policy: BTreeSet<Requirement>,
}

impl Words {
    pub(crate) fn includes(&self, word: Requirement) -> bool {
        self.own.contains(&word) || self.of_policy.contains(&word)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.own.is_empty() && self.of_policy.is_empty()
    }

    /// Those that a container with this many devices must meet. To the policy, the libraries and
    /// limits of a container without a device do not matter.
    pub(crate) fn for_count(&self, count: usize) -> BTreeSet<Requirement> {
        let of_policy = self.of_policy.iter().filter(|_| count > 0);
        self.own.iter().chain(of_policy).copied().collect()
    }

    /// How a refusal starts.
    pub(crate) fn who_asks_for(&self, word: Requirement) -> String {
        let asker = if self.own.contains(&word) {
            REQUIRE
        } else {
            BY_POLICY
        };
        format!("{asker} asks for \"{word}\"")
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.own.extend(&other.own);
        self.of_policy.extend(&other.of_policy);
    }

    pub(crate) fn remove(&mut self, word: Requirement) {
        self.own.remove(&word);
        self.of_policy.remove(&word);
    }
}

/// What one container must get, or else not start.
#[derive(Clone, Debug, Default)]
pub(crate) struct Needs {
    pub words: Words,
    pub min_devices: usize,
    /// Whether a start without any device fails the word `device`.
    pub wants_a_device: bool,
    /// `library` and `settings` depend on these.
    pub variables: Variables,
}

impl Needs {
    pub(crate) fn of(
        variables: &Variables,
        policy: &Policy,
        origin: Origin,
        asks_for_none: bool,
    ) -> Result<Self> {
        let words = Words {
            own: variables.requirements()?,
            of_policy: policy.require.clone(),
        };
        // A site that requires a device does not mean to stop the containers that want none.
        let is_excused = asks_for_none || origin == Origin::SiteDefault;
        let wants_a_device = words.own.contains(&Requirement::Device)
            || (words.of_policy.contains(&Requirement::Device) && !is_excused);
        Ok(Self {
            min_devices: variables.min_devices()?,
            wants_a_device,
            words,
            variables: variables.clone(),
        })
    }

    /// From now on any number of devices will do.
    pub(crate) fn stop_counting(&mut self) {
        self.min_devices = 0;
        self.wants_a_device = false;
    }
}
