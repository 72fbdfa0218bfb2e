//! A view as effects: entering the container, mounting, and opening its device cgroup.

mod cgroup;
mod host_changed;
mod inside;
mod mirror;
mod mounts;
mod rootfs;
mod step_directory;
mod target;

pub(crate) use cgroup::OwnScope;
pub(crate) use host_changed::retry_while_host_changes;
pub(crate) use inside::Inside;
pub(crate) use rootfs::COVER_INODES;
pub(crate) use target::Target;
