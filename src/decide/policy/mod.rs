//! The administrator's policy, `/etc/rdma-hook/config.toml`.

mod parse;

use std::path::PathBuf;

use anyhow::Result;

use super::Runtime;
use crate::host::{Device, Fact, Host, Kind};
use crate::selection::{Evaluator, Groups, Match, Members, Selection};

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub allow: Selection,
    pub grant: Grant,
    pub management: Management,
    pub on_unavailable: OnUnavailable,
    pub log_file: Option<PathBuf>,
    /// Every group that the policy refers to exists, and none refers to itself.
    pub groups: Groups,
}

/// Whether, under OCI, the hook may add devices that the config does not pass.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Grant {
    Never,
    /// Everywhere but in Kubernetes.
    Auto,
    Always,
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
            grant: Grant::Auto,
            management: Management::Privileged,
            on_unavailable: OnUnavailable::Skip,
            log_file: None,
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

    /// The devices within `allow`. Here `near=` counts devices that are not usable too: were it to
    /// move on to the next ones, an image could widen the policy by making a device look broken.
    pub fn allowed(&self, host: &Host) -> Result<Members> {
        Evaluator::new(host, &self.groups, &|_| true).members(&self.allow)
    }

    /// Each group's name, with the devices that a request for it would be given.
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
