//! How much of a container exists while the hook decides, and what can be learnt from that.

use anyhow::Result;

use super::start::{Start, Task};
use crate::check;
use crate::host::{Device, Host};
use crate::process::Rlimit;
use crate::start::apply::{ContainerMounts, Target};
use crate::start::decide::FoundNodes;
use crate::start::oci::Config;
use crate::start::request::{Platform, raised_memlock};

#[derive(Clone, Copy)]
pub(crate) enum ContainerSoFar<'a> {
    /// In the container's mount namespace.
    Mounts(&'a ContainerMounts),
    /// The container is only a config so far, and has no mounts and no process.
    Config(&'a Config),
    /// There is no container, as for `plan`.
    Imagined,
}

impl ContainerSoFar<'_> {
    pub(super) fn found_nodes(self, host: &Host, start: &Start) -> Result<FoundNodes> {
        // enroot gives a container the host's /dev unless it is told otherwise.
        let has_hosts_nodes =
            start.container.platform == Platform::Enroot || start.container.passed.whole_directory;
        // Listing what the runtime has given is worth it only if the container may keep some of that.
        let may_keep_some = start.container.is_only_capped
            || host
                .devices()
                .iter()
                .any(|it| !start.task.scope().includes(it));
        Ok(match self {
            Self::Mounts(mounts) if may_keep_some => mounts.nodes_on_arrival()?.clone(),
            Self::Imagined if has_hosts_nodes => FoundNodes::all_of(host),
            Self::Imagined | Self::Config(_) | Self::Mounts(_) => FoundNodes::default(),
        })
    }

    /// The limit to give a container that has a device. Once the runtime has read the config, a
    /// limit that is written there stands.
    pub(super) fn raised_memlock(self, start: &Start) -> Result<Option<Rlimit>> {
        let Some(wanted) = start.policy.memlock else {
            return Ok(None);
        };
        Ok(match (self, self.target(), start.container.memlock) {
            (Self::Config(_), _, own) => raised_memlock(own, wanted),
            (_, Some(target), None) => raised_memlock(Some(target.memlock_limit()?), wanted),
            _ => None,
        })
    }

    /// A warning, if the config has a lower limit than the policy, and it is too late to change that.
    pub(super) fn kept_memlock(self, start: &Start) -> Option<String> {
        let (container, bytes) = (&start.container, start.container.memlock?.soft);
        let is_too_late = self.target().is_some() && matches!(start.task, Task::Choose(_));
        let is_low =
            Some(bytes) < start.policy.memlock && container.is_memlock_lifted != Some(true);
        (is_too_late && is_low).then(|| {
            format!(
                "the container keeps its config's memlock limit of {} KiB, which is below the policy's",
                bytes / 1024
            )
        })
    }

    pub(super) fn missing_omni_path_node(self, devices: &[&Device]) -> Option<String> {
        match self {
            Self::Mounts(mounts) => check::missing_omni_path_node(devices, Some(mounts.root())),
            Self::Config(config) => check::missing_omni_path_node(devices, None)
                .filter(|_| !config.passes_node_like("hfi1_")),
            Self::Imagined => check::missing_omni_path_node(devices, None),
        }
    }

    /// Whether the container's network namespace exists, with the interfaces that its config moves there.
    pub(super) fn has_network(self) -> bool {
        !matches!(self, Self::Config(config) if !config.has_its_network())
    }

    fn target(&self) -> Option<&Target> {
        match self {
            Self::Mounts(mounts) => mounts.target(),
            Self::Config(_) | Self::Imagined => None,
        }
    }
}
