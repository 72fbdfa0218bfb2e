//! Looking into a container's network namespace.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::stat::stat;

const NONE: Option<&str> = None;

/// The network namespace that a container has, or is to have.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Network {
    New,
    Existing(PathBuf),
}

impl Network {
    /// Whether this process is in that namespace.
    pub(crate) fn is_own(&self) -> bool {
        let Self::Existing(path) = self else {
            return false;
        };
        match (stat(path), stat("/proc/self/ns/net")) {
            (Ok(theirs), Ok(own)) => theirs.st_ino == own.st_ino,
            _ => false,
        }
    }
}

/// Runs `look` on a thread that enters the namespace. This process itself must stay where it is,
/// because the wrapper goes on to become the runtime.
pub(crate) fn inside<T: Send>(
    network: &Network,
    look: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let seen = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, || {
            enter(network)?;
            look()
        })?;
        thread.join().map_err(|_| anyhow!("the thread failed"))?
    });
    seen.context("cannot look into the container's network namespace")
}

/// A sysfs shows the network namespace of whoever mounted it. The mount ends with the thread that
/// made it, but the descriptor keeps it alive.
pub(crate) fn mount_sysfs(network: &Network) -> Result<OwnedFd> {
    inside(network, mount_own_sysfs)
}

fn enter(network: &Network) -> Result<()> {
    match network {
        Network::New => unshare(CloneFlags::CLONE_NEWNET)?,
        Network::Existing(path) => setns(File::open(path)?, CloneFlags::CLONE_NEWNET)?,
    }
    Ok(())
}

fn mount_own_sysfs() -> Result<OwnedFd> {
    unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_FS)?;
    mount(NONE, "/sys", NONE, MsFlags::MS_PRIVATE, NONE)?;
    // It goes on /sys/class, because the kernel refuses to stack a sysfs directly on the same one.
    let flags = MsFlags::MS_RDONLY | MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    mount(Some("sysfs"), "/sys/class", Some("sysfs"), flags, NONE)?;
    Ok(File::open("/sys/class")?.into())
}
