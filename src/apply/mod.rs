//! Carrying out a plan: entering the container, mounting, and opening its device cgroup.

mod cgroup;
mod mounts;
mod rootfs;
mod target;

use std::fmt;

pub use cgroup::{DeviceCgroup, OwnScope};
pub use mounts::Mounter;
pub use rootfs::Rootfs;
pub use target::Target;

/// A node is no longer the one in the plan, because its function came, went or moved. A new plan may succeed.
#[derive(Debug)]
pub struct HostChanged {
    pub node: String,
}

impl fmt::Display for HostChanged {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "/dev/infiniband/{} kept changing while it was being bound; start the container again",
            self.node
        )
    }
}

impl std::error::Error for HostChanged {}
