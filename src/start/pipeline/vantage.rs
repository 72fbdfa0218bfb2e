//! From where the hook looks at a container, and what it can see from there.

use anyhow::Result;

use super::start::Start;
use crate::start::apply::{Inside, Target};
use crate::start::check::{InSight, OMNI_PATH_NODE};
use crate::start::decide::FoundNodes;
use crate::start::host::{Host, Network};
use crate::start::oci::Config;
use crate::start::policy::{Policy, Requirement};
use crate::start::process;
use crate::start::request::{Limit, Memlock, Platform};

#[derive(Clone, Copy)]
pub(crate) enum Vantage<'a> {
    /// In the container's mount namespace, from where all is in sight.
    Inside(&'a Inside),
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

    /// The limit to give a container that has a device. Only a config can still take one.
    pub(super) fn raised_memlock(self, policy: &Policy) -> Option<Limit> {
        let (Self::Config(config), Some(wanted)) = (self, policy.memlock) else {
            return None;
        };
        Limit::for_container(config.memlock_limit(), wanted, process::may_raise_limits())
    }

    pub(super) fn in_sight(self, start: &Start, raised: Option<Limit>) -> Result<InSight<'a>> {
        let mut in_sight = InSight {
            has_network: true,
            root: None,
            has_omni_path_node: false,
            memlock: self.memlock(start, raised)?,
        };
        match self {
            Self::Inside(inside) => in_sight.root = Some(inside.root()),
            Self::Config(config) => {
                in_sight.has_network = config.network() != Some(Network::New);
                in_sight.has_omni_path_node = config.passes_node_like(OMNI_PATH_NODE);
            }
            Self::Imagined => {}
        }
        Ok(in_sight)
    }

    fn memlock(self, start: &Start, raised: Option<Limit>) -> Result<Option<u64>> {
        let is_required = start.task.needs().includes(Requirement::Memlock);
        match (start.container.memlock, self) {
            (Memlock::Bytes(bytes), _) => Ok(Some(raised.map_or(bytes, |it| it.soft.max(bytes)))),
            (Memlock::Inherited, Self::Inside(inside)) if is_required => {
                inside.target().map(Target::memlock_limit).transpose()
            }
            (Memlock::Inherited | Memlock::Unknown, _) => Ok(None),
        }
    }
}
