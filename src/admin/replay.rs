//! A made-up host and a throwaway container, in namespaces that end with this process. For `try`.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result};
use nix::fcntl::{AT_FDCWD, OFlag, openat};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use nix::sys::stat::Mode;
use nix::unistd::{getegid, geteuid, pivot_root};

use super::snapshot::Files;
use crate::host::NVIDIA_DIRECTORY;
use crate::process;

const NONE: Option<&str> = None;
/// It lies in the replayed `/dev`, so that nothing is made on the real host.
const ROOTFS: &str = "/dev/.container";
const KEPT_IN_DEV: [&str; 7] = ["null", "zero", "full", "random", "urandom", "tty", "shm"];
const LINKS_IN_DEV: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "fd/0"),
    ("stdout", "fd/1"),
    ("stderr", "fd/2"),
    ("ptmx", "pts/ptmx"),
];

/// Makes `/sys` and `/dev` hold `files`, for this process alone.
pub(crate) fn enter_host(files: &Files) -> Result<()> {
    enter_namespaces().context(
        "cannot make private namespaces: this machine forbids user namespaces to ordinary users. \
         Run as root, or have them allowed (the sysctls user.max_user_namespaces, \
         kernel.unprivileged_userns_clone and kernel.apparmor_restrict_unprivileged_userns; in a \
         container, its seccomp profile). `rdma-hook plan --snapshot FILE` works without them",
    )?;
    replace_dev_and_sys(files).context("cannot replay the host")
}

/// A root that is the host's, `/dev` and `/sys` included, as enroot's default has them.
pub(crate) fn make_container() -> Result<&'static Path> {
    const FAILURE: &str = "cannot make the container";
    fs::create_dir(ROOTFS).context(FAILURE)?;
    bind("/", ROOTFS).context(FAILURE)?;
    Ok(Path::new(ROOTFS))
}

pub(crate) fn enter_container() -> Result<()> {
    change_root().context("cannot enter the container")
}

fn change_root() -> Result<()> {
    std::env::set_current_dir(ROOTFS)?;
    pivot_root(".", ".")?;
    umount2(".", MntFlags::MNT_DETACH)?;
    std::env::set_current_dir("/")?;
    Ok(fs::remove_dir(ROOTFS)?)
}

fn replace_dev_and_sys(files: &Files) -> Result<()> {
    replace_dev()?;
    tmpfs("/sys")?;
    // A mount there can keep containers from mounting a /proc of their own, so it is avoided.
    let has_gpus = files
        .directories
        .iter()
        .any(|path| path.starts_with(NVIDIA_DIRECTORY));
    if has_gpus || Path::new(NVIDIA_DIRECTORY).exists() {
        tmpfs("/proc/driver")?;
    }
    write(files)
}

fn enter_namespaces() -> Result<()> {
    let (uid, gid) = (geteuid(), getegid());
    match unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS) {
        Ok(()) => {
            fs::write("/proc/self/setgroups", "deny")?;
            fs::write("/proc/self/uid_map", format!("0 {uid} 1"))?;
            fs::write("/proc/self/gid_map", format!("0 {gid} 1"))?;
        }
        Err(_) if process::is_real_root() => unshare(CloneFlags::CLONE_NEWNS)?,
        Err(error) => return Err(error.into()),
    }
    Ok(mount(
        NONE,
        "/",
        NONE,
        MsFlags::MS_REC | MsFlags::MS_PRIVATE,
        NONE,
    )?)
}

fn replace_dev() -> Result<()> {
    let real = openat(
        AT_FDCWD,
        "/dev",
        OFlag::O_PATH | OFlag::O_CLOEXEC,
        Mode::empty(),
    )?;
    tmpfs("/dev")?;
    for name in KEPT_IN_DEV {
        let (source, path) = (
            format!("/proc/self/fd/{}/{name}", real.as_raw_fd()),
            format!("/dev/{name}"),
        );
        match fs::metadata(&source) {
            Ok(kept) if kept.is_dir() => fs::create_dir(&path)?,
            Ok(_) => fs::write(&path, "")?,
            Err(_) => continue,
        }
        bind(&source, &path)?;
    }
    fs::create_dir("/dev/pts")?;
    mount(
        Some("devpts"),
        "/dev/pts",
        Some("devpts"),
        MsFlags::MS_NOSUID,
        Some("newinstance,ptmxmode=666"),
    )?;
    for (name, target) in LINKS_IN_DEV {
        symlink(target, format!("/dev/{name}"))?;
    }
    Ok(())
}

fn write(files: &Files) -> Result<()> {
    for path in &files.directories {
        fs::create_dir_all(path).with_context(|| path.clone())?;
    }
    for (path, content) in &files.attributes {
        fs::write(path, content).with_context(|| path.clone())?;
    }
    for (path, stand_in) in &files.nodes {
        File::create(path).with_context(|| path.clone())?;
        bind(&format!("/dev/{stand_in}"), path)?;
    }
    for (path, target) in &files.links {
        symlink(target, path).with_context(|| path.clone())?;
    }
    Ok(())
}

/// The size bounds what a hostile snapshot can take.
fn tmpfs(path: &str) -> Result<()> {
    mount(
        Some("replay"),
        path,
        Some("tmpfs"),
        MsFlags::MS_NOSUID,
        Some("mode=755,size=1g,nr_inodes=1m"),
    )
    .with_context(|| format!("cannot mount a tmpfs on {path}"))
}

fn bind(source: &str, path: &str) -> Result<()> {
    mount(
        Some(source),
        path,
        NONE,
        MsFlags::MS_BIND | MsFlags::MS_REC,
        NONE,
    )
    .with_context(|| format!("cannot bind {path}"))
}
