//! What can be seen of a container at one stage of its start.

use std::os::fd::BorrowedFd;

/// What is not in sight is left for `finish` to check.
pub(crate) struct InSight<'a> {
    /// Whether its network namespace exists yet.
    pub has_network: bool,
    /// Its root directory, once its mounts are made.
    pub root: Option<BorrowedFd<'a>>,
    /// Whether its config passes such a node, which counts until there is a root to look in.
    pub has_omni_path_node: bool,
    /// How many bytes its process will be able to lock.
    pub memlock: Option<u64>,
}
