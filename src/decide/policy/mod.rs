//! The administrator's policy, `/etc/rdma-hook/config.toml`.

mod parse;
mod salvage;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;

use super::{Container, Outcome, Requirement, Runtime};
use crate::host::{Device, Fact, Host, Kind};
use crate::logging::Level;
use crate::phrase::quote;
use crate::selection::{Evaluator, Groups, Match, Members, Selection};

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub allow: Selection,
    /// Stands in for the request of a container that makes none.
    pub default: Option<Selection>,
    pub require: BTreeSet<Requirement>,
    pub grant: Grant,
    pub management: Management,
    pub on_unavailable: OnUnavailable,
    /// The bytes that a container with a device is to be able to lock. `None` keeps its limit.
    pub memlock: Option<u64>,
    pub runtime: RealRuntime,
    pub log_file: Option<PathBuf>,
    pub log_level: Level,
    pub expect: Vec<Expectation>,
    /// Every group that the policy refers to exists, and none refers to itself.
    pub groups: Groups,
}

/// A line of `[expect]`: the node is to have this many usable devices that match.
#[derive(Clone, Debug, PartialEq)]
pub struct Expectation {
    pub selection: Selection,
    pub least: usize,
}

/// Whether, under OCI, the hook may add devices that the config does not pass.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Grant {
    Never,
    /// Everywhere but in Kubernetes.
    Auto,
    Always,
}

/// What the wrapper runs.
#[derive(Clone, Debug, PartialEq)]
pub enum RealRuntime {
    /// runc, or else crun.
    Usual,
    Named(String),
    /// A file with errors seems to name one, but it is not clear which.
    Unclear,
}

/// Who gets umad and issm.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Management {
    Never,
    Privileged,
    Always,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnUnavailable {
    Skip,
    FailPf,
    Fail,
}

impl OnUnavailable {
    /// Whether it is an error for `device` to be selected while it is held or broken.
    pub fn refuses(self, device: &Device) -> bool {
        match self {
            Self::Skip => false,
            Self::FailPf => matches!(
                device.function.kind(),
                Fact::Known(Kind::Pf) | Fact::Unreadable
            ),
            Self::Fail => true,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Skip => "skip",
            Self::FailPf => "fail-pf",
            Self::Fail => "fail",
        }
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            allow: Selection::all(),
            default: None,
            require: BTreeSet::new(),
            grant: Grant::Auto,
            management: Management::Privileged,
            on_unavailable: OnUnavailable::Skip,
            memlock: None,
            runtime: RealRuntime::Usual,
            log_file: None,
            log_level: Level::Warn,
            expect: Vec::new(),
            groups: Groups::default(),
        }
    }
}

impl Policy {
    /// Whether the hook may give a container nodes that its runtime does not pass.
    pub fn may_add(&self, runtime: Runtime) -> bool {
        match (runtime, self.grant) {
            (Runtime::Enroot, _) | (_, Grant::Always) | (Runtime::Oci, Grant::Auto) => true,
            (_, Grant::Never) | (Runtime::Kubernetes, Grant::Auto) => false,
        }
    }

    /// Where the hook adds nothing, the default only narrows what a device plugin gave. It then
    /// leaves alone the containers without RDMA, and the node's privileged agents.
    pub fn default_for(&self, container: &Container) -> Option<&Selection> {
        let applies = self.may_add(container.runtime)
            || (container.passed.has_verbs_node() && !container.is_privileged);
        self.default
            .as_ref()
            .filter(|_| applies && !container.is_sandbox)
    }

    /// For another vendor's device under `MELLANOX_VISIBLE_DEVICES`. With a default, `allow` is a
    /// ceiling, and that variable must not be a way round it.
    pub(super) fn outcome_out_of_scope(&self, device: &Device, allowed: Match) -> Outcome {
        if device.is_vanishing() {
            Outcome::NotSelected
        } else if self.default.is_some() && allowed != Match::Yes {
            Outcome::NotAllowed
        } else {
            Outcome::LeftAlone
        }
    }

    /// Each selection that gives or withholds devices, with what a message calls its place.
    pub fn selections(&self) -> Vec<(String, &Selection)> {
        let mut selections = vec![(quote("allow"), &self.allow)];
        selections.extend(self.default.as_ref().map(|it| (quote("default"), it)));
        for (name, selection) in self.groups.iter() {
            selections.push((format!("group {}", quote(name)), selection));
        }
        selections
    }

    /// Whether a group has the name of a key, which is what a key typed below `[groups]` becomes.
    pub fn groups_named_like_keys(&self) -> Vec<&str> {
        let names = self.groups.iter().map(|(name, _)| name);
        names.filter(|name| parse::is_like_a_key(name)).collect()
    }

    /// The devices within `allow`. Here `near=` counts devices that are not usable too: were it to
    /// move on to the next ones, an image could widen the policy by making a device look broken.
    pub fn allowed(&self, host: &Host) -> Result<Members> {
        Evaluator::new(host, &self.groups, &|_| true).members(&self.allow)
    }

    /// Each group's name, with the devices that a request for it would be given. `near=gpus` counts
    /// every GPU.
    pub fn usable_members_of_groups<'a>(
        &'a self,
        host: &'a Host,
    ) -> Result<Vec<(&'a str, Vec<&'a Device>)>> {
        let allowed = self.allowed(host)?;
        let can_be_given =
            |device: &Device| allowed.has(device) == Match::Yes && device.is_usable();
        let mut evaluator = Evaluator::new(host, &self.groups, &can_be_given);
        let mut groups = Vec::new();
        for (name, selection) in self.groups.iter() {
            let members = evaluator.members(selection)?;
            let devices = host
                .devices()
                .iter()
                .filter(|device| members.has(device) == Match::Yes);
            groups.push((
                name,
                devices.filter(|device| can_be_given(device)).collect(),
            ));
        }
        Ok(groups)
    }
}
