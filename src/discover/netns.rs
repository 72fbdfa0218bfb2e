//! A sysfs as a container will see it, before the container exists.

use std::fs::File;
use std::os::fd::OwnedFd;

use anyhow::{Context, Result, anyhow};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};

use crate::model::Network;

/// A sysfs shows the network namespace of whoever mounted it. A thread does the mounting, in namespaces that end
/// with it, because the wrapper goes on to become the runtime. The descriptor keeps the detached mount alive.
pub fn mount_sysfs(network: &Network) -> Result<OwnedFd> {
    let mount_in_own_namespaces = || -> Result<OwnedFd> {
        match network {
            Network::New => unshare(CloneFlags::CLONE_NEWNET)?,
            Network::Existing(path) => setns(File::open(path)?, CloneFlags::CLONE_NEWNET)?,
        }
        unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_FS)?;
        mount(
            None::<&str>,
            "/sys",
            None::<&str>,
            MsFlags::MS_PRIVATE,
            None::<&str>,
        )?;
        // Not on /sys itself: the kernel refuses to stack a sysfs directly on the same one.
        let flags =
            MsFlags::MS_RDONLY | MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
        mount(
            Some("sysfs"),
            "/sys/class",
            Some("sysfs"),
            flags,
            None::<&str>,
        )?;
        Ok(File::open("/sys/class")?.into())
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, mount_in_own_namespaces)?;
        thread.join().map_err(|_| anyhow!("the thread failed"))?
    })
    .context("cannot look into the container's network namespace")
}
