//! A decision as effects: entering the container, mounting, and opening its device cgroup.

mod cgroup;
mod inside;
mod mirror;
mod mounts;
mod retry;
mod rootfs;
mod target;

pub use cgroup::OwnScope;
pub use inside::Inside;
pub use retry::retry_while_host_changes;
pub use target::Target;
