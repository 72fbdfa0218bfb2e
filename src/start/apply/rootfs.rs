//! The container's root directory: the only way to a destination. Nothing below it is trusted, so
//! no symlink is followed.

use std::cell::OnceCell;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, openat};
use nix::libc::{S_IFCHR, S_IFDIR, S_IFMT, dev_t};
use nix::sys::stat::{Mode, fstat, fstatat, mkdirat, stat};
use nix::sys::statfs::{TMPFS_MAGIC, fstatfs};
use nix::unistd::{Gid, Uid, setfsgid, setfsuid};

use crate::container_path::{Found, Rule, Walker, is_same_file};
use crate::host::{Class, DeviceNumber, NODE_DIR, cover};
use crate::start::decide::FoundNodes;

pub(crate) const DIRECTORY: OFlag = OFlag::O_PATH
    .union(OFlag::O_DIRECTORY)
    .union(OFlag::O_CLOEXEC);

/// The directories above the destinations are each opened once, and held.
pub(crate) struct Rootfs {
    root: OwnedFd,
    dev: OnceCell<OwnedFd>,
    sys: OnceCell<OwnedFd>,
    sys_class: OnceCell<OwnedFd>,
}

/// A directory in the container, held open so that no later change of its path matters.
pub(crate) struct Destination<'a> {
    pub path: String,
    pub directory: OwnedFd,
    /// The file system that it is on.
    pub device: dev_t,
    pub parent: BorrowedFd<'a>,
}

impl Rootfs {
    /// `path` comes from the runtime, so links in it are followed.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let root = openat(AT_FDCWD, path, DIRECTORY, Mode::empty()).with_context(|| {
            format!(
                "cannot open the container's root directory {}",
                path.display()
            )
        })?;
        // A bind of `/` elsewhere is the same file too, but safe to mount on, so the path decides.
        if is_same_file(&fstat(&root)?, &stat("/")?) {
            ensure!(
                path.canonicalize().is_ok_and(|path| path != Path::new("/")),
                "the container's root directory {} is the hook's own; give it the root of a \
                 container",
                path.display()
            );
        }
        Ok(Self {
            root,
            dev: OnceCell::new(),
            sys: OnceCell::new(),
            sys_class: OnceCell::new(),
        })
    }

    pub(crate) fn root(&self) -> &OwnedFd {
        &self.root
    }

    /// This and the next two give `None` for a directory that the container does not have.
    pub(crate) fn sys(&self) -> Result<Option<&OwnedFd>> {
        open_once(&self.sys, Some(&self.root), "sys", "/sys")
    }

    pub(crate) fn node_directory(&self) -> Result<Option<Destination<'_>>> {
        Destination::open(self.dev()?, NODE_DIR.to_owned())
    }

    pub(crate) fn class_directory(&self, class: Class) -> Result<Option<Destination<'_>>> {
        let path = class.path();
        Destination::open(
            open_once(&self.sys_class, self.sys()?, "class", &path)?,
            path,
        )
    }

    /// Makes `/dev/infiniband`, unless the container's `/dev` is the host's, which is never written
    /// to.
    pub(crate) fn make_node_directory(&self) -> Result<Option<Destination<'_>>> {
        if self.dev()?.is_none() {
            make_directory(&self.root, "dev").context("cannot make /dev in the container")?;
        }
        let dev = self.dev()?.context("/dev vanished from the container")?;
        if is_same_file(&fstat(dev)?, &stat("/dev")?) {
            return Ok(None);
        }
        make_directory(dev, "infiniband")
            .with_context(|| format!("cannot make {NODE_DIR} in the container"))?;
        self.node_directory()
    }

    /// The nodes in `/dev/infiniband`, unless the image may have put them there.
    pub(crate) fn found_nodes(&self) -> Result<FoundNodes> {
        let mut found = FoundNodes::default();
        let Some(Destination { directory, .. }) = &self.node_directory()? else {
            return Ok(found);
        };
        if self.may_be_from_image(directory)? {
            return Ok(found);
        }
        for entry in Dir::openat(
            directory,
            ".",
            OFlag::O_RDONLY | OFlag::O_CLOEXEC,
            Mode::empty(),
        )? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let Ok(node) = fstatat(directory, name.as_str(), AtFlags::AT_SYMLINK_NOFOLLOW) else {
                continue;
            };
            // A bound node that the host has removed has no links, and its number may be another
            // function's by now.
            if node.st_mode & S_IFMT == S_IFCHR && node.st_nlink > 0 {
                found
                    .numbers
                    .insert(name, DeviceNumber::from_raw(node.st_rdev));
            }
        }
        Ok(found)
    }

    fn dev(&self) -> Result<Option<&OwnedFd>> {
        open_once(&self.dev, Some(&self.root), "dev", NODE_DIR)
    }

    /// Only the host's own directory and a tmpfs that the runtime made are surely not the image's.
    fn may_be_from_image(&self, directory: &OwnedFd) -> Result<bool> {
        let found = fstat(directory)?;
        let is_hosts = stat(NODE_DIR).is_ok_and(|hosts| is_same_file(&hosts, &found));
        Ok(!is_hosts && !self.is_runtimes_tmpfs(directory)?)
    }

    pub(crate) fn is_runtimes_tmpfs(&self, directory: &OwnedFd) -> Result<bool> {
        Ok(fstatfs(directory)?.filesystem_type() == TMPFS_MAGIC
            && fstat(directory)?.st_dev != fstat(&self.root)?.st_dev)
    }
}

impl<'a> Destination<'a> {
    fn open(parent: Option<&'a OwnedFd>, path: String) -> Result<Option<Self>> {
        parent.map_or(Ok(None), |parent| Self::open_in(parent.as_fd(), path))
    }

    fn open_in(parent: BorrowedFd<'a>, path: String) -> Result<Option<Self>> {
        let found = open_component(parent, last_component(&path), &path)?;
        Ok(found.map(|found| Self {
            path,
            directory: found.place,
            device: found.status.st_dev,
            parent,
        }))
    }

    /// Whether this is a tmpfs that the hook has mounted for this container.
    pub(crate) fn is_cover(&self) -> Result<bool> {
        let file_system = fstatfs(&self.directory)?;
        if !cover::is_cover(&file_system) {
            return Ok(false);
        }
        // The host may itself be a container that the hook has served, and have its cover bound in.
        let is_hosts = stat(self.path.as_str()).is_ok_and(|hosts| hosts.st_dev == self.device);
        Ok(!is_hosts)
    }

    /// Opens the name again after a mount or an unmount, which leave a descriptor where it was.
    pub(crate) fn reopen(&mut self) -> Result<()> {
        let reopened = Self::open_in(self.parent, self.path.clone())?;
        *self = reopened.with_context(|| format!("{} vanished from the container", self.path))?;
        Ok(())
    }
}

pub(crate) fn last_component(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

fn open_once<'a>(
    cell: &'a OnceCell<OwnedFd>,
    parent: Option<&OwnedFd>,
    name: &str,
    path: &str,
) -> Result<Option<&'a OwnedFd>> {
    if cell.get().is_none()
        && let Some(parent) = parent
        && let Some(found) = open_component(parent.as_fd(), name, path)?
    {
        return Ok(Some(cell.get_or_init(|| found.place)));
    }
    Ok(cell.get())
}

/// `path` is where the hook is heading, for the message.
fn open_component<'a>(parent: BorrowedFd<'a>, name: &str, path: &str) -> Result<Option<Found<'a>>> {
    match Walker::new(parent, Rule::NoLinks).find(name) {
        Ok(found) if found.kind() == S_IFDIR => Ok(Some(found)),
        Err(Errno::ENOENT) => Ok(None),
        Ok(_) => bail!(
            "refusing {path} in the container: \"{name}\" is a symlink or a file; make it a \
             directory in the image"
        ),
        Err(error) => Err(error).context(format!("cannot open {path} in the container")),
    }
}

fn make_directory(parent: &OwnedFd, name: &str) -> nix::Result<()> {
    let mode = Mode::from_bits_truncate(0o755);
    let mut result = mkdirat(parent, name, mode);
    // In a container with its own user namespace the host's root has no id, so act as the
    // directory's owner.
    if result == Err(Errno::EOVERFLOW) {
        let owner = fstat(parent)?;
        let own_gid = setfsgid(Gid::from_raw(owner.st_gid));
        let own_uid = setfsuid(Uid::from_raw(owner.st_uid));
        result = mkdirat(parent, name, mode);
        setfsuid(own_uid);
        setfsgid(own_gid);
    }
    match result {
        Err(Errno::EEXIST) => Ok(()),
        other => other,
    }
}
