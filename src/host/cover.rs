//! Knowing a cover: the tmpfs with which the hook hides a directory from a container.

use nix::sys::statfs::{Statfs, TMPFS_MAGIC, statfs};

use super::device::NODE_DIR;

/// A cover's `nr_inodes`. It is ample for the kernel's 8192 devices, and odd enough to know it by.
pub(crate) const COVER_INODES: u64 = 131_071;

pub(crate) fn is_cover(file_system: &Statfs) -> bool {
    file_system.filesystem_type() == TMPFS_MAGIC && file_system.files() == COVER_INODES
}

/// Whether the hook has chosen the devices that this process sees.
pub(crate) fn is_in_served_container() -> bool {
    statfs(NODE_DIR).is_ok_and(|it| is_cover(&it))
}
