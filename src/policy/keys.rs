//! The policy's keys, and the devices that its selections stand for.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use log::Level;
use serde::Deserialize;

use super::choices::{Enforce, Grant, Management, OnUnavailable, WrappedProgram};
use super::requirement::Requirement;
use super::tables::Expectation;
use super::{tables, values};
use crate::host::{Device, Host};
use crate::phrase::quote;
use crate::selection::{Evaluator, Groups, Match, Members, Selection, Viewpoint};
use crate::vocabulary::keys_of;

/// Each field is a key of the file. `values` has the forms that they take.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Policy {
    #[serde(deserialize_with = "values::allow")]
    pub allow: Selection,
    /// Stands in for the request of a container that makes none.
    #[serde(deserialize_with = "values::default")]
    pub default: Option<Selection>,
    #[serde(deserialize_with = "values::require")]
    pub require: BTreeSet<Requirement>,
    #[serde(deserialize_with = "values::word")]
    pub enforce: Enforce,
    pub grant: Grant,
    #[serde(deserialize_with = "values::word")]
    pub management: Management,
    #[serde(deserialize_with = "values::word")]
    pub on_unavailable: OnUnavailable,
    /// The bytes that a container with a device is to be able to lock. `None` keeps its limit.
    #[serde(deserialize_with = "values::memlock")]
    pub memlock: Option<u64>,
    pub runtime: WrappedProgram,
    #[serde(deserialize_with = "values::log_file")]
    pub log_file: Option<PathBuf>,
    #[serde(deserialize_with = "values::log_level")]
    pub log_level: Level,
    #[serde(deserialize_with = "tables::expect")]
    pub expect: Vec<Expectation>,
    /// Every group that the policy refers to exists, and none refers to itself.
    #[serde(deserialize_with = "tables::groups")]
    pub groups: Groups,
    /// The groups that were surely meant as keys, and are typed below `[groups]`.
    #[serde(skip)]
    pub misplaced_keys: Vec<String>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            allow: Selection::all(),
            default: None,
            require: BTreeSet::new(),
            enforce: Enforce::Always,
            grant: Grant::Auto,
            management: Management::Privileged,
            on_unavailable: OnUnavailable::Skip,
            memlock: None,
            runtime: WrappedProgram::Usual,
            log_file: None,
            log_level: Level::Warn,
            expect: Vec::new(),
            groups: Groups::default(),
            misplaced_keys: Vec::new(),
        }
    }
}

impl Policy {
    /// Each selection that gives or withholds devices, with what a message calls its place.
    pub(crate) fn selections(&self) -> Vec<(String, &Selection)> {
        let mut selections = vec![(quote("allow"), &self.allow)];
        selections.extend(self.default.as_ref().map(|it| (quote("default"), it)));
        for (name, selection) in self.groups.iter() {
            selections.push((format!("group {}", quote(name)), selection));
        }
        selections
    }

    /// Whether a container has only what a device plugin gives it, so that `default` just narrows that.
    pub(crate) fn leaves_devices_to_plugin(&self) -> bool {
        self.grant == Grant::Never
    }

    pub(crate) fn keys() -> &'static [&'static str] {
        keys_of::<Self>()
    }

    pub(crate) fn is_like_a_key(name: &str) -> bool {
        Self::keys().contains(&name.to_ascii_lowercase().replace('-', "_").as_str())
    }

    /// Whether a group has the name of a key, which is what a key typed below `[groups]` becomes.
    pub(crate) fn groups_named_like_keys(&self) -> Vec<&str> {
        let names = self.groups.iter().map(|(name, _)| name);
        names.filter(|name| Self::is_like_a_key(name)).collect()
    }

    /// The devices within `allow`. Here `near=` counts devices that are not usable too: were it to
    /// move on to the next ones, an image could widen the policy by making a device look broken.
    pub(crate) fn allowed(&self, host: &Host) -> Result<Members> {
        let viewpoint = Viewpoint {
            sets_have_all: true,
            ..Viewpoint::of_the_site()
        };
        Evaluator::new(host, &self.groups, viewpoint).members(&self.allow)
    }

    /// Each group's name, with the devices that a request for it would be given. `near=gpus` counts
    /// every GPU.
    pub(crate) fn usable_members_of_groups<'a>(
        &'a self,
        host: &'a Host,
    ) -> Result<Vec<(&'a str, Vec<&'a Device>)>> {
        let allowed = self.allowed(host)?;
        let can_be_given =
            |device: &Device| allowed.has(device) == Match::Yes && device.is_usable();
        let viewpoint = Viewpoint {
            is_within_reach: &can_be_given,
            ..Viewpoint::of_the_site()
        };
        let mut evaluator = Evaluator::new(host, &self.groups, viewpoint);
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
