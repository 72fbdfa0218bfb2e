//! What can be seen of a container at one stage of its start.

use std::os::fd::BorrowedFd;

use crate::start::request::{Passed, User};

pub(crate) struct InSight<'a> {
    pub stage: Stage,
    pub network: NetworkSight,
    /// Its root directory, once its mounts are made.
    pub root: Option<BorrowedFd<'a>>,
    /// Whether its config passes such a node, which counts until there is a root to look in.
    pub has_omni_path_node: bool,
    /// How many bytes its process will be able to lock.
    pub memlock: Option<u64>,
    pub opener: Opener<'a>,
}

impl InSight<'_> {
    /// Whether there is a container, and what is not judged now will never be.
    pub(crate) fn is_last_look(&self) -> bool {
        !matches!(self.stage, Stage::Early | Stage::BeforeUnheardStep) && self.root.is_some()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    /// Another look follows, which judges all that depends on the image.
    Early,
    /// None follows, so the library's files stand in for its answer.
    Outside,
    /// The last step follows, but nobody would hear why it refuses. So the files count too.
    BeforeUnheardStep,
    /// This process is the container's, and may run the image's code.
    Inside,
    /// The same, while the runtime is still there. The image's code must be kept from it.
    BesideRuntime,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NetworkSight {
    /// Its network namespace, or an interface that belongs there, is yet to come.
    Missing,
    /// The engine may add an interface after its hooks, as Docker 28 does.
    MayChange,
    Settled,
}

/// Who tries whether the container can open its nodes.
#[derive(Clone, Copy)]
pub(crate) enum Opener<'a> {
    /// It has the container's user and device cgroup.
    ThisProcess,
    /// The host's file modes tell, except for the nodes that the runtime makes.
    ByMode(&'a User, &'a Passed),
    Nobody,
}
