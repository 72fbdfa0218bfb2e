//! The process that an OCI state names: making sure that it is the container's, and entering its mount namespace.

use std::fs::File;
use std::io::read_to_string;
use std::os::fd::OwnedFd;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, openat};
use nix::sched::{CloneFlags, setns};
use nix::sys::stat::{Mode, fstat, fstatat, lstat, stat};

use super::rootfs::{DIRECTORY, is_same_file};
use crate::input::oci_state::STAGES;

pub struct Target {
    pid: i32,
    /// `/proc/PID`. It goes on meaning this process even if the number is reused.
    process: OwnedFd,
    mount_namespace: OwnedFd,
    proc: OwnedFd,
}

impl Target {
    /// `system_mounts` are directories of `rootfs` on which the runtime has mounted something for this container.
    pub fn open(pid: i32, rootfs: &Path, system_mounts: &[&str]) -> Result<Self> {
        let explain = |error| match error {
            Errno::ENOENT | Errno::ESRCH => {
                anyhow::anyhow!("the container's process {pid} has exited; {STAGES}")
            }
            // crun makes its process undumpable, which only a capability in crun's own user namespace overrides.
            Errno::EACCES => anyhow::anyhow!(
                "no permission to inspect the container's process {pid}; start a rootless crun inside a user \
                 namespace, as podman does (`unshare -Ur crun ...`), or use runc"
            ),
            other => anyhow::Error::from(other)
                .context(format!("cannot inspect the container's process {pid}")),
        };
        let proc =
            openat(AT_FDCWD, "/proc", DIRECTORY, Mode::empty()).context("cannot open /proc")?;
        let process =
            openat(&proc, pid.to_string().as_str(), DIRECTORY, Mode::empty()).map_err(explain)?;
        let mount_namespace = open_file(&process, "ns/mnt").map_err(explain)?;
        let target = Self {
            pid,
            process,
            mount_namespace,
            proc,
        };

        ensure!(
            !target.shares_mounts_with("self")?,
            "process {pid} shares the hook's mount namespace; {STAGES}"
        );
        let not_ours = |reason| {
            format!("process {pid} is not this container before its start: {reason}; {STAGES}")
        };
        let own_start = start_time(
            &std::fs::read_to_string("/proc/self/stat").context("cannot read /proc/self/stat")?,
        )?;
        ensure!(
            start_time(&target.read("stat")?)? <= own_start,
            not_ours("it is younger than the hook, so its pid was reused")
        );
        let root = fstatat(&target.process, "root", AtFlags::empty()).map_err(explain)?;
        ensure!(
            is_same_file(&root, &stat("/")?),
            not_ours("it has already changed its root")
        );

        let rootfs = rootfs.canonicalize().with_context(|| {
            format!(
                "cannot find the container's root directory {}",
                rootfs.display()
            )
        })?;
        let is_mounted_for_target = |name: &&str| {
            let path = rootfs.join(name);
            let theirs = Path::new("root").join(path.strip_prefix("/").unwrap_or(&path));
            let theirs = fstatat(&target.process, &theirs, AtFlags::AT_SYMLINK_NOFOLLOW);
            theirs.is_ok_and(|theirs| !lstat(&path).is_ok_and(|ours| is_same_file(&ours, &theirs)))
        };
        ensure!(
            system_mounts.is_empty() || system_mounts.iter().any(is_mounted_for_target),
            not_ours("its namespace lacks the config's mounts, so its pid was reused")
        );
        Ok(target)
    }

    /// For good: the hook never returns to its own namespace.
    pub fn enter(&self) -> Result<()> {
        let enter_mounts = || setns(&self.mount_namespace, CloneFlags::CLONE_NEWNS);
        let entered = match enter_mounts() {
            // A rootless runtime starts its hooks without any capability, but their user owns the container's namespace.
            Err(Errno::EPERM) => open_file(&self.process, "ns/user")
                .and_then(|users| setns(users, CloneFlags::CLONE_NEWUSER))
                .map_err(|_| Errno::EPERM)
                .and_then(|()| enter_mounts()),
            other => other,
        };
        entered.with_context(|| {
            format!(
                "cannot enter the mount namespace of process {}, which takes root or the container's owner",
                self.pid
            )
        })
    }

    /// A file of `/proc/PID`.
    pub fn read(&self, name: &str) -> Result<String> {
        let read =
            || Ok::<_, anyhow::Error>(read_to_string(File::from(open_file(&self.process, name)?))?);
        read().with_context(|| format!("cannot read /proc/{}/{name}", self.pid))
    }

    /// Whether the process `pid` lives and is no part of this container.
    pub fn is_stranger(&self, pid: &str) -> bool {
        // A process of another pid namespace is listed as 0.
        pid == "0"
            || match self.shares_mounts_with(pid) {
                Ok(shares) => !shares,
                Err(error) => !matches!(error, Errno::ENOENT | Errno::ESRCH),
            }
    }

    fn shares_mounts_with(&self, pid: &str) -> nix::Result<bool> {
        let theirs = fstatat(
            &self.proc,
            format!("{pid}/ns/mnt").as_str(),
            AtFlags::empty(),
        )?;
        Ok(is_same_file(&theirs, &fstat(&self.mount_namespace)?))
    }
}

fn open_file(directory: &OwnedFd, name: &str) -> nix::Result<OwnedFd> {
    openat(
        directory,
        name,
        OFlag::O_RDONLY | OFlag::O_CLOEXEC,
        Mode::empty(),
    )
}

/// Field 22 of `/proc/PID/stat`. Field 2, the command's name, can hold anything, so count from its end.
fn start_time(stat: &str) -> Result<u64> {
    let ticks = stat
        .rsplit_once(')')
        .and_then(|(_, rest)| rest.split_whitespace().nth(19)?.parse().ok());
    ticks.context("cannot tell when a process started")
}
