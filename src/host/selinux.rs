//! What SELinux shows of itself in `/sys/fs/selinux`.

use super::directory::Directory;

pub(crate) fn is_enabled() -> bool {
    read("enforce").is_some()
}

/// Whether it is enforcing, under a policy that keeps the host's nodes from containers.
pub(crate) fn denies_hosts_nodes() -> bool {
    // A boolean's file has its current value, and then the one that is pending.
    let boolean = read("booleans/container_use_devices").unwrap_or_default();
    read("enforce").as_deref() == Some("1") && boolean.starts_with('0')
}

fn read(name: &str) -> Option<String> {
    Directory::open("/sys/fs/selinux").ok()?.read(name).ok()
}
