//! A sysfs as a container will see it, before the container exists.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};

const NONE: Option<&str> = None;

/// The network namespace that a container is to have.
#[derive(Debug, PartialEq)]
pub enum Network {
    New,
    Existing(PathBuf),
}

/// A sysfs shows the network namespace of whoever mounted it. A thread does the mounting, in
/// namespaces that end with it, because the wrapper goes on to become the runtime. The descriptor
/// keeps the detached mount alive.
pub fn mount_sysfs(network: &Network) -> Result<OwnedFd> {
    let mounted = std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().spawn_scoped(scope, || enter_and_mount(network))?;
        thread.join().map_err(|_| anyhow!("the thread failed"))?
    });
    mounted.context("cannot look into the container's network namespace")
}

fn enter_and_mount(network: &Network) -> Result<OwnedFd> {
    match network {
        Network::New => unshare(CloneFlags::CLONE_NEWNET)?,
        Network::Existing(path) => setns(File::open(path)?, CloneFlags::CLONE_NEWNET)?,
    }
    unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_FS)?;
    mount(NONE, "/sys", NONE, MsFlags::MS_PRIVATE, NONE)?;
    // It goes on /sys/class, because the kernel refuses to stack a sysfs directly on the same one.
    let flags = MsFlags::MS_RDONLY | MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    mount(Some("sysfs"), "/sys/class", Some("sysfs"), flags, NONE)?;
    Ok(File::open("/sys/class")?.into())
}
