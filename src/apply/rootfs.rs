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

pub const DIRECTORY: OFlag = OFlag::O_PATH.union(OFlag::O_DIRECTORY).union(OFlag::O_CLOEXEC);

pub struct Rootfs(OwnedFd);

impl Rootfs {
    /// `path` comes from the runtime, so links in it are followed.
    pub fn open(path: &Path) -> Result<Self> {
        let root = openat(AT_FDCWD, path, DIRECTORY, Mode::empty())
            .with_context(|| format!("cannot open the container's root directory {}", path.display()))?;
        ensure!(
            path.canonicalize().is_ok_and(|path| path != Path::new("/")),
            "the container's root directory {} is the hook's own; give it the root of a container",
            path.display()
        );
        Ok(Self(root))
    }

    /// Opens a directory one component at a time, refusing symlinks. `None` if it does not exist.
    pub fn find(&self, path: &str) -> Result<Option<OwnedFd>> {
        let mut found: Option<OwnedFd> = None;
        for name in path.split('/').filter(|name| !name.is_empty()) {
            let parent = found.as_ref().unwrap_or(&self.0);
            found = match openat(parent, name, DIRECTORY | OFlag::O_NOFOLLOW, Mode::empty()) {
                Ok(directory) => Some(directory),
                Err(Errno::ENOENT) => return Ok(None),
                Err(Errno::ENOTDIR | Errno::ELOOP) => bail!(
                    "refusing {path} in the container: \"{name}\" is a symlink or a file; make it a directory in the image"
                ),
                Err(error) => return Err(error).with_context(|| format!("cannot open {path} in the container")),
            };
        }
        Ok(found)
    }

    /// Makes `/dev/infiniband`, and says whether it did: the host's own `/dev` is never written to.
    pub fn make_node_directory(&self) -> Result<bool> {
        if self.find("/dev")?.is_none() {
            make_directory(&self.0, "dev").context("cannot make /dev in the container")?;
        }
        let dev = self.find("/dev")?.context("/dev vanished from the container")?;
        if is_same_file(&fstat(&dev)?, &stat("/dev")?) {
            return Ok(false);
        }
        make_directory(&dev, "infiniband").with_context(|| format!("cannot make {NODE_DIR} in the container"))?;
        Ok(true)
    }

    /// Whether an earlier run of the hook covered `path` for this container.
    pub fn is_covered(&self, path: &str) -> Result<bool> {
        // The host may itself be a container that the hook has served, and have its cover bound in.
        let is_hosts =
            |cover: &OwnedFd| stat(path).ok().zip(fstat(cover).ok()).is_some_and(|(a, b)| a.st_dev == b.st_dev);
        Ok(self.find(path)?.is_some_and(|directory| is_cover(&directory) && !is_hosts(&directory)))
    }

    /// The nodes that the runtime or an earlier hook has put into `/dev/infiniband`.
    pub fn present_nodes(&self) -> Result<BTreeMap<String, DeviceNumber>> {
        let mut nodes = BTreeMap::new();
        let Some(directory) = self.find(NODE_DIR)? else { return Ok(nodes) };
        // On the root's file system or a volume's, the files could be the image's.
        if fstatfs(&directory)?.filesystem_type() != TMPFS_MAGIC || fstat(&directory)?.st_dev == fstat(&self.0)?.st_dev
        {
            return Ok(nodes);
        }
        let listing = Dir::openat(&directory, ".", OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty())?;
        for entry in listing {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let Ok(node) = fstatat(&directory, name.as_str(), AtFlags::AT_SYMLINK_NOFOLLOW) else { continue };
            // A bound node that the host has removed has no links, and its number may be another function's by now.
            if node.st_mode & S_IFMT == S_IFCHR && node.st_nlink > 0 {
                nodes.insert(name, DeviceNumber::from_raw(node.st_rdev));
            }
        }
        Ok(nodes)
    }
}

pub fn is_cover(directory: &OwnedFd) -> bool {
    fstatfs(directory).is_ok_and(|fs| fs.filesystem_type() == TMPFS_MAGIC && fs.files() == COVER_INODES)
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
            let (gid, uid) = (setfsgid(Gid::from_raw(owner.st_gid)), setfsuid(Uid::from_raw(owner.st_uid)));
            let result = make();
            setfsuid(uid);
            setfsgid(gid);
            result
        }
        other => other,
    };
    if result == Err(Errno::EEXIST) { Ok(()) } else { result }
}
