//! What one container must get, from its own variables and from the policy.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::variables::{REQUIRE, Variables};
use crate::policy::{Enforce, Policy, Requirement, WordList};

const BY_POLICY: &str = "the policy's \"require\"";

/// The requirements, by who has asked for them.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Words {
    pub own: BTreeSet<Requirement>,
    /// Without those that the job has waived.
    pub of_policy: BTreeSet<Requirement>,
    pub enforce: Enforce,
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

    /// Where two policies have a say, the stricter `enforce` holds for the words of both.
    pub(crate) fn add(&mut self, other: &Self) {
        if self.of_policy.is_empty()
            || (!other.of_policy.is_empty() && other.enforce > self.enforce)
        {
            self.enforce = other.enforce;
        }
        self.own.extend(&other.own);
        self.of_policy.extend(&other.of_policy);
    }
}

/// What one container must get, or else not start.
#[derive(Clone, Debug, Default)]
pub(crate) struct Needs {
    pub words: Words,
    pub min_devices: usize,
    /// False where another run of the hook counts the devices.
    pub is_counted: bool,
    /// `library` and `settings` depend on these.
    pub variables: Variables,
}

impl Needs {
    pub(crate) fn of(variables: &Variables, policy: &Policy) -> Result<Self> {
        let WordList { required, waived } = variables.requirements()?;
        Ok(Self {
            words: Words {
                own: required,
                of_policy: &policy.require - &waived,
                enforce: policy.enforce,
            },
            min_devices: variables.min_devices()?,
            is_counted: true,
            variables: variables.clone(),
        })
    }

    /// From now on any number of devices will do.
    pub(crate) fn stop_counting(&mut self) {
        self.min_devices = 0;
        self.is_counted = false;
    }
}
