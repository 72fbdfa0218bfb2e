//! The process that an OCI state names: making sure that it is the container's, and entering its
//! mount namespace.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, openat};
use nix::sched::{CloneFlags, setns};
use nix::sys::stat::{FileStat, Mode, fstat, fstatat, stat};

use super::rootfs::{DIRECTORY, Rootfs};
use crate::container_path::is_same_file;
use crate::host::Network;
use crate::process::Rlimit;
use crate::start::oci::STAGES;
use crate::{input_limits, sys};

pub(crate) struct Target {
    pid: i32,
    /// The host's `/proc`.
    proc: OwnedFd,
    /// `/proc/PID`. It goes on meaning this process even if the number is reused.
    process: OwnedFd,
    mount_namespace: OwnedFd,
    mount_namespace_id: FileStat,
}

impl Target {
    pub(crate) fn open(pid: i32) -> Result<Self> {
        let proc =
            openat(AT_FDCWD, "/proc", DIRECTORY, Mode::empty()).context("cannot open /proc")?;
        let process = openat(&proc, pid.to_string().as_str(), DIRECTORY, Mode::empty())
            .map_err(|error| explain(error, pid))?;
        let mount_namespace = open_file(&process, "ns/mnt").map_err(|error| explain(error, pid))?;
        let mount_namespace_id = fstat(&mount_namespace)?;
        let target = Self {
            pid,
            proc,
            process,
            mount_namespace,
            mount_namespace_id,
        };

        ensure!(
            !target.shares_mounts_with("self")?,
            "process {pid} shares the hook's mount namespace; {STAGES}"
        );
        let own_stat =
            read_text(&target.proc, "self/stat").context("cannot read /proc/self/stat")?;
        ensure!(
            start_time(&target.read("stat")?)? <= start_time(&own_stat)?,
            target.is_not_ours("it is younger than the hook, so its pid was reused")
        );
        let root = fstatat(&target.process, "root", AtFlags::empty())
            .map_err(|error| explain(error, pid))?;
        ensure!(
            is_same_file(&root, &stat("/")?),
            target.is_not_ours("it has already changed its root")
        );
        Ok(target)
    }

    /// Enters the mount namespace for good, and opens the container's root there. `system_mounts`
    /// are directories of `rootfs` on which the runtime has mounted something for this container.
    pub(crate) fn enter(&self, rootfs: &Path, system_mounts: &[&str]) -> Result<Rootfs> {
        let from_outside =
            openat(AT_FDCWD, rootfs, DIRECTORY, Mode::empty()).with_context(|| {
                format!(
                    "cannot find the container's root directory {}",
                    rootfs.display()
                )
            })?;
        self.enter_mount_namespace().with_context(|| {
            format!(
                "cannot enter the mount namespace of process {}, which takes root or the \
                 container's owner",
                self.pid
            )
        })?;
        let rootfs = Rootfs::open(rootfs)?;
        let has_its_mounts = system_mounts.is_empty()
            || system_mounts
                .iter()
                .any(|name| is_mounted_inside_only(name, rootfs.root(), &from_outside));
        ensure!(
            has_its_mounts,
            self.is_not_ours("its namespace lacks the config's mounts, so its pid was reused")
        );
        Ok(rootfs)
    }

    /// A file of `/proc/PID`.
    pub(crate) fn read(&self, name: &str) -> Result<String> {
        read_text(&self.process, name)
            .with_context(|| format!("cannot read /proc/{}/{name}", self.pid))
    }

    /// `/proc/PID/stat`, which tells whether the process still lives.
    pub(crate) fn open_status(&self) -> nix::Result<File> {
        open_file(&self.process, "stat").map(File::from)
    }

    /// The container's stderr. Call this only while the process is still the runtime's own code: the
    /// image's could put any file there.
    pub(crate) fn open_stderr(&self) -> Option<File> {
        // The pid is still this process's if its directory works afterwards.
        if let (Ok(shared), Ok(_)) = (sys::descriptor_of(self.pid, 2), self.open_status()) {
            return Some(shared.into());
        }
        // Before Linux 5.6 it must be opened anew. In a file, the job would then write over our text.
        let flags = OFlag::O_WRONLY | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        let reopened = File::from(openat(&self.process, "fd/2", flags, Mode::empty()).ok()?);
        (!reopened.metadata().ok()?.is_file()).then_some(reopened)
    }

    pub(crate) fn network(&self) -> Network {
        Network::Existing(format!("/proc/{}/ns/net", self.pid).into())
    }

    /// The hook's own can differ: runc raises that to load its filter.
    pub(crate) fn memlock_limit(&self) -> Result<Rlimit> {
        let (soft, hard) = sys::swap_memlock(self.pid, None)
            .context("cannot tell the memlock limit of the container's process")?;
        Ok(Rlimit { soft, hard })
    }

    pub(crate) fn set_memlock_limit(&self, limit: Rlimit) -> Result<()> {
        sys::swap_memlock(self.pid, Some((limit.soft, limit.hard)))
            .context("cannot raise the memlock limit of the container's process")?;
        Ok(())
    }

    /// Whether the process `pid` lives and is no part of this container.
    pub(crate) fn is_stranger(&self, pid: &str) -> bool {
        // A process of another pid namespace is listed as 0.
        if pid == "0" {
            return true;
        }
        match self.shares_mounts_with(pid) {
            Ok(shares) => !shares,
            Err(Errno::ENOENT | Errno::ESRCH) => false,
            Err(_) => true,
        }
    }

    fn enter_mount_namespace(&self) -> nix::Result<()> {
        match setns(&self.mount_namespace, CloneFlags::CLONE_NEWNS) {
            // A rootless runtime starts its hooks without any capability, but their user owns the
            // container's user namespace, and has them all in there.
            Err(Errno::EPERM) if self.enter_user_namespace().is_ok() => {
                setns(&self.mount_namespace, CloneFlags::CLONE_NEWNS)
            }
            other => other,
        }
    }

    fn enter_user_namespace(&self) -> nix::Result<()> {
        setns(
            open_file(&self.process, "ns/user")?,
            CloneFlags::CLONE_NEWUSER,
        )
    }

    fn shares_mounts_with(&self, pid: &str) -> nix::Result<bool> {
        let theirs = fstatat(
            &self.proc,
            format!("{pid}/ns/mnt").as_str(),
            AtFlags::empty(),
        )?;
        Ok(is_same_file(&theirs, &self.mount_namespace_id))
    }

    fn is_not_ours(&self, reason: &str) -> String {
        format!(
            "process {} is not this container before its start: {reason}; {STAGES}",
            self.pid
        )
    }
}

fn explain(error: Errno, pid: i32) -> anyhow::Error {
    match error {
        Errno::ENOENT | Errno::ESRCH => {
            anyhow!("the container's process {pid} has exited; {STAGES}")
        }
        // crun makes its process undumpable, which only a capability in crun's own user namespace
        // overrides.
        Errno::EACCES => anyhow!(
            "no permission to inspect the container's process {pid}; start a rootless crun inside \
             a user namespace, as podman does (`unshare -Ur crun ...`), or use runc"
        ),
        other => anyhow!(other).context(format!("cannot inspect the container's process {pid}")),
    }
}

fn is_mounted_inside_only(name: &str, root_inside: &OwnedFd, root_outside: &OwnedFd) -> bool {
    let inside = fstatat(root_inside, name, AtFlags::AT_SYMLINK_NOFOLLOW);
    let outside = fstatat(root_outside, name, AtFlags::AT_SYMLINK_NOFOLLOW);
    match (inside, outside) {
        (Ok(inside), Ok(outside)) => !is_same_file(&inside, &outside),
        (inside, _) => inside.is_ok(),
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

/// A file of procfs or of a cgroup.
pub(crate) fn read_text(directory: &OwnedFd, name: &str) -> Result<String> {
    let bytes = input_limits::read(
        File::from(open_file(directory, name)?),
        input_limits::PROC_FILE,
        name,
    )?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Field 22 of `/proc/PID/stat`. Field 2, the command's name, can hold anything, so the count
/// starts from its end.
fn start_time(stat: &str) -> Result<u64> {
    let (_, after_name) = stat.rsplit_once(')').unwrap_or_default();
    let ticks = after_name.split_whitespace().nth(19).unwrap_or_default();
    ticks
        .parse()
        .ok()
        .context("cannot tell when a process started")
}
