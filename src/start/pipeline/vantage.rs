//! From where the hook looks at a container, and what it can see from there.

use anyhow::Result;

use super::start::{Start, Task};
use crate::host::Host;
use crate::policy::Requirement;
use crate::process;
use crate::start::apply::{ContainerMounts, Target};
use crate::start::check::{InSight, NetworkSight, OMNI_PATH_NODE, Opener, Stage};
use crate::start::decide::{FoundNodes, Problem, ProblemKind};
use crate::start::oci::Config;
use crate::start::request::{Container, Memlock, Platform, Rlimit, StepCaller};

#[derive(Clone, Copy)]
pub(crate) enum Vantage<'a> {
    /// In the container's mount namespace, from where all is in sight.
    Inside(&'a ContainerMounts),
    /// The container is only a config so far, and has no mounts and no process.
    Config(&'a Config),
    /// There is no container, as for `plan`.
    Imagined,
}

impl<'a> Vantage<'a> {
    pub(super) fn found_nodes(self, host: &Host, start: &Start) -> Result<FoundNodes> {
        // enroot gives a container the host's /dev unless it is told otherwise.
        let has_hosts_nodes =
            start.container.platform == Platform::Enroot || start.container.passed.whole_directory;
        Ok(match self {
            Self::Inside(inside) => inside.nodes_on_arrival(host, start.task.scope())?.clone(),
            Self::Imagined if has_hosts_nodes => FoundNodes::all_of(host),
            Self::Imagined | Self::Config(_) => FoundNodes::default(),
        })
    }

    /// The limit to give a container that has a device. Once the runtime has read the config, a
    /// limit that is written there stands.
    pub(super) fn raised_memlock(self, start: &Start) -> Result<Option<Rlimit>> {
        let Some(wanted) = start.policy.memlock else {
            return Ok(None);
        };
        let own = match self {
            Self::Config(config) => config.memlock_limit(),
            Self::Inside(inside) if start.container.memlock == Memlock::Inherited => {
                inside.target().map(Target::memlock_limit).transpose()?
            }
            Self::Inside(_) | Self::Imagined => return Ok(None),
        };
        Ok(Rlimit::for_container(
            own,
            wanted,
            process::may_raise_limits(),
        ))
    }

    /// A warning, if the config has a lower limit than the policy, and it is too late to change that.
    pub(super) fn kept_memlock(self, start: &Start) -> Option<Problem> {
        let (Self::Inside(inside), Task::Choose(_), Memlock::Bytes(bytes)) =
            (self, &start.task, start.container.memlock)
        else {
            return None;
        };
        inside
            .target()
            .filter(|_| Some(bytes) < start.policy.memlock)?;
        Some(ProblemKind::Advice.saying(format!(
            "the container keeps its config's memlock limit of {} KiB, which is below the policy's",
            bytes / 1024
        )))
    }

    pub(super) fn in_sight(
        self,
        start: &'a Start,
        host: &Host,
        has_step: bool,
        raised: Option<Rlimit>,
    ) -> Result<InSight<'a>> {
        let stage = match (self, start.container.step_caller) {
            (Self::Config(_), _) => Stage::Early,
            _ if !has_step => Stage::Outside,
            (_, Some(StepCaller::StartHook { is_heard: false })) => Stage::BeforeUnheardStep,
            _ => Stage::Early,
        };
        Ok(InSight {
            stage,
            network: self.network(start, host, stage),
            root: match self {
                Self::Inside(inside) => Some(inside.root()),
                Self::Config(_) | Self::Imagined => None,
            },
            has_omni_path_node: matches!(self, Self::Config(config) if config.passes_node_like(OMNI_PATH_NODE)),
            memlock: self.memlock(start, raised)?,
            opener: self.opener(&start.container, stage),
        })
    }

    fn network(self, start: &Start, host: &Host, stage: Stage) -> NetworkSight {
        let (words, addresses) = (&start.task.needs().words, &host.source.addresses);
        let matters = words.includes(Requirement::Gid) || words.includes(Requirement::Settings);
        match self {
            Self::Config(config) if !config.has_its_network() => NetworkSight::Missing,
            _ if !matters || addresses.is_hooks_own() => NetworkSight::Settled,
            _ if stage == Stage::Early || addresses.is_unconnected() => NetworkSight::MayChange,
            _ => NetworkSight::Settled,
        }
    }

    fn opener(self, container: &'a Container, stage: Stage) -> Opener<'a> {
        match (self, &container.user) {
            (Self::Inside(_), _) if stage == Stage::Early => Opener::Nobody,
            (Self::Inside(_), _) if container.platform == Platform::Enroot => Opener::ThisProcess,
            (Self::Inside(_), Some(user)) => Opener::ByMode(user, &container.passed),
            _ => Opener::Nobody,
        }
    }

    fn memlock(self, start: &Start, raised: Option<Rlimit>) -> Result<Option<u64>> {
        let is_required = start.task.needs().words.includes(Requirement::Memlock);
        match (start.container.memlock, self) {
            (Memlock::Bytes(bytes), _) => Ok(Some(raised.map_or(bytes, |it| it.soft.max(bytes)))),
            (Memlock::Inherited, Self::Inside(inside)) if is_required => {
                let own = inside.target().map(Target::memlock_limit).transpose()?;
                Ok(raised.or(own).map(|limit| limit.soft))
            }
            (Memlock::Inherited | Memlock::Unknown, _) => Ok(None),
        }
    }
}
