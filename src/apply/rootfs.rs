//! The container's root directory: the only way to a destination. Nothing below it is trusted.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, openat};
use nix::libc::{S_IFCHR, S_IFMT};
use nix::sys::stat::{FileStat, Mode, fstat, fstatat, mkdirat, stat};
use nix::sys::statfs::{TMPFS_MAGIC, fstatfs};
use nix::unistd::{Gid, Uid, setfsgid, setfsuid};

use crate::model::{DeviceNumber, NODE_DIR};

/// The `nr_inodes` of the hook's tmpfs mounts: ample for the kernel's 8192 devices, and odd enough to know them by.
pub const COVER_INODES: u64 = 131_071;

pub const DIRECTORY: OFlag = OFlag::O_PATH
    .union(OFlag::O_DIRECTORY)
    .union(OFlag::O_CLOEXEC);

pub struct Rootfs(OwnedFd);

/// A directory in the container, held open so that no later change of its path matters.
pub struct Destination {
    pub path: String,
    pub directory: OwnedFd,
    parent: OwnedFd,
}

impl Rootfs {
    /// `path` comes from the runtime, so links in it are followed.
    pub fn open(path: &Path) -> Result<Self> {
        let root = openat(AT_FDCWD, path, DIRECTORY, Mode::empty()).with_context(|| {
            format!(
                "cannot open the container's root directory {}",
                path.display()
            )
        })?;
        ensure!(
            path.canonicalize().is_ok_and(|path| path != Path::new("/")),
            "the container's root directory {} is the hook's own; give it the root of a container",
            path.display()
        );
        Ok(Self(root))
    }

    /// Opens a directory one component at a time, refusing symlinks. `None` if it does not exist.
    pub fn find(&self, path: &str) -> Result<Option<Destination>> {
        let mut parent = self
            .0
            .try_clone()
            .context("cannot hold the container's root directory")?;
        let (above, _) = path.rsplit_once('/').unwrap_or_default();
        for name in above.split('/').filter(|name| !name.is_empty()) {
            let Some(directory) = open_component(&parent, name, path)? else {
                return Ok(None);
            };
            parent = directory;
        }
        let directory = open_component(&parent, last_component(path), path)?;
        Ok(directory.map(|directory| Destination {
            path: path.to_owned(),
            parent,
            directory,
        }))
    }

    /// Makes `/dev/infiniband`, and says whether it did: the host's own `/dev` is never written to.
    pub fn make_node_directory(&self) -> Result<bool> {
        if self.find("/dev")?.is_none() {
            make_directory(&self.0, "dev").context("cannot make /dev in the container")?;
        }
        let dev = self
            .find("/dev")?
            .context("/dev vanished from the container")?
            .directory;
        if is_same_file(&fstat(&dev)?, &stat("/dev")?) {
            return Ok(false);
        }
        make_directory(&dev, "infiniband")
            .with_context(|| format!("cannot make {NODE_DIR} in the container"))?;
        Ok(true)
    }

    /// The nodes that the runtime or an earlier hook has put into `/dev/infiniband`.
    pub fn present_nodes(&self) -> Result<BTreeMap<String, DeviceNumber>> {
        let mut nodes = BTreeMap::new();
        let Some(Destination { directory, .. }) = self.find(NODE_DIR)? else {
            return Ok(nodes);
        };
        // On the root's file system or a volume's, the files could be the image's.
        let found = fstat(&directory)?;
        let is_hosts = stat(NODE_DIR).is_ok_and(|hosts| is_same_file(&hosts, &found));
        let is_own_tmpfs = fstatfs(&directory)?.filesystem_type() == TMPFS_MAGIC
            && found.st_dev != fstat(&self.0)?.st_dev;
        if !is_hosts && !is_own_tmpfs {
            return Ok(nodes);
        }
        let listing = Dir::openat(
            &directory,
            ".",
            OFlag::O_RDONLY | OFlag::O_CLOEXEC,
            Mode::empty(),
        )?;
        for entry in listing {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let Ok(node) = fstatat(&directory, name.as_str(), AtFlags::AT_SYMLINK_NOFOLLOW) else {
                continue;
            };
            // A bound node that the host has removed has no links, and its number may be another function's by now.
            if node.st_mode & S_IFMT == S_IFCHR && node.st_nlink > 0 {
                nodes.insert(name, DeviceNumber::from_raw(node.st_rdev));
            }
        }
        Ok(nodes)
    }
}

impl Destination {
    /// Whether this is a tmpfs that the hook has mounted for this container.
    pub fn is_cover(&self) -> Result<bool> {
        let filesystem = fstatfs(&self.directory)?;
        if filesystem.filesystem_type() != TMPFS_MAGIC || filesystem.files() != COVER_INODES {
            return Ok(false);
        }
        // The host may itself be a container that the hook has served, and have its cover bound in.
        let device = fstat(&self.directory)?.st_dev;
        Ok(!stat(self.path.as_str()).is_ok_and(|hosts| hosts.st_dev == device))
    }

    /// Opens the name again after a mount or an unmount, which leave a descriptor where it was.
    pub fn reopen(&mut self) -> Result<()> {
        let directory = open_component(&self.parent, last_component(&self.path), &self.path)?;
        self.directory =
            directory.with_context(|| format!("{} vanished from the container", self.path))?;
        Ok(())
    }
}

fn last_component(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

fn open_component(parent: &OwnedFd, name: &str, path: &str) -> Result<Option<OwnedFd>> {
    match openat(parent, name, DIRECTORY | OFlag::O_NOFOLLOW, Mode::empty()) {
        Ok(directory) => Ok(Some(directory)),
        Err(Errno::ENOENT) => Ok(None),
        Err(Errno::ENOTDIR | Errno::ELOOP) => {
            bail!(
                "refusing {path} in the container: \"{name}\" is a symlink or a file; make it a directory in the image"
            )
        }
        Err(error) => Err(error).with_context(|| format!("cannot open {path} in the container")),
    }
}

pub fn is_same_file(a: &FileStat, b: &FileStat) -> bool {
    (a.st_dev, a.st_ino) == (b.st_dev, b.st_ino)
}

fn make_directory(parent: &impl AsFd, name: &str) -> nix::Result<()> {
    let make = || mkdirat(parent, name, Mode::from_bits_truncate(0o755));
    let result = match make() {
        // In a container with its own user namespace the host's root has no id, so act as the directory's owner.
        Err(Errno::EOVERFLOW) => {
            let owner = fstat(parent)?;
            let (gid, uid) = (
                setfsgid(Gid::from_raw(owner.st_gid)),
                setfsuid(Uid::from_raw(owner.st_uid)),
            );
            let result = make();
            setfsuid(uid);
            setfsgid(gid);
            result
        }
        other => other,
    };
    if result == Err(Errno::EEXIST) {
        Ok(())
    } else {
        result
    }
}
