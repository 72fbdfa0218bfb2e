//! Where facts are read from: the host's `/sys` and `/dev`, and the sysfs that a container has.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::fcntl::AtFlags;
use nix::sys::stat::{fstat, fstatat};
use nix::sys::statfs::{SYSFS_MAGIC, fstatfs};
use nix::unistd::{AccessFlags, access};

use super::directory::Directory;
use super::file_name::is_file_name;
use super::net::{Addresses, Holders, Network, namespace};
use super::topology_file::Topology;

/// The directories are held open, so they stay the host's after the hook enters a container.
/// The default has nothing to read, and stands behind a snapshot.
#[derive(Debug, Default)]
pub(crate) struct Source {
    pub(crate) sys: Directory,
    pub(crate) dev: Directory,
    /// The container's sysfs, where that shows another network namespace than the hook's.
    pub(crate) container_sys: Option<Directory>,
    pub(crate) addresses: Addresses,
    heeds_own_cgroup: bool,
    /// Whether this process may be in a container, whose network is not the host's.
    is_inside: bool,
    /// Takes the place of the topology file.
    pub(crate) topology: Option<Topology>,
}

impl Source {
    pub(crate) fn open() -> Result<Self> {
        Self::with_nodes_in(Path::new("/dev"))
    }

    /// For a process in a container, which has the host's `/dev` at another path.
    pub(crate) fn with_nodes_in(dev: &Path) -> Result<Self> {
        Ok(Self {
            sys: Directory::open("/sys").context("cannot open /sys")?,
            dev: Directory::open(dev).with_context(|| format!("cannot open {}", dev.display()))?,
            ..Self::default()
        })
    }

    /// For a process in the job's own device cgroup, as enroot's hooks are. A device that this
    /// process may not open has the status `Denied`.
    pub(crate) fn in_own_cgroup() -> Result<Self> {
        Ok(Self {
            heeds_own_cgroup: true,
            ..Self::open()?
        })
    }

    /// For a process that judges its own surroundings, whichever network it has.
    pub(crate) fn from_inside() -> Result<Self> {
        Ok(Self {
            is_inside: true,
            ..Self::in_own_cgroup()?
        })
    }

    /// Names the container's network namespace, whose addresses say which GIDs are its own.
    pub(crate) fn set_network(&mut self, network: Network) {
        self.addresses.network = Some(network);
    }

    /// From now on, what differs between network namespaces is read below a container's `/sys`.
    /// Anything but a real sysfs is ignored, because the image could have forged it.
    pub(crate) fn use_container_sysfs(&mut self, sys: &OwnedFd) -> Result<()> {
        self.container_sys = self
            .if_other_sysfs(sys)
            .context("cannot inspect the container's /sys")?;
        Ok(())
    }

    /// The same for a container that does not exist yet, and will have this network namespace.
    pub(crate) fn use_future_network(&mut self, network: &Network) -> Result<()> {
        // In shared mode a new namespace shows every device, and making one is slow.
        let shows_every_device = *network == Network::New && !self.is_exclusive();
        if shows_every_device || !self.is_the_kernels() {
            return Ok(());
        }
        self.use_container_sysfs(&namespace::mount_sysfs(network)?)
    }

    /// The sysfs that shows the container's network namespace.
    pub(crate) fn namespaced_sys(&self) -> &Directory {
        self.container_sys.as_ref().unwrap_or(&self.sys)
    }

    /// Whether there is a machine behind it, and not a snapshot.
    pub(crate) fn is_live(&self) -> bool {
        self.sys.descriptor().is_ok()
    }

    pub(crate) fn is_missing(&self, path: &str) -> bool {
        self.is_live() && self.sys.stat(path) == Err(Errno::ENOENT)
    }

    /// `access` asks the cgroup without entering the driver. A file's mode gives another error.
    pub(crate) fn is_denied(&self, path: &str) -> bool {
        let read_and_write = AccessFlags::R_OK | AccessFlags::W_OK;
        self.heeds_own_cgroup && access(path, read_and_write) == Err(Errno::EPERM)
    }

    pub(crate) fn holders(&self) -> Holders<'_> {
        let is_in_any_network = self.is_inside && self.is_the_kernels();
        self.addresses
            .holders(is_in_any_network || self.container_sys.is_some())
    }

    /// Whether `/sys` is a sysfs. The addresses and interfaces of a replay exist in no network.
    pub(crate) fn is_the_kernels(&self) -> bool {
        self.sys.descriptor().and_then(is_sysfs) == Ok(true)
    }

    /// An interface that has addresses of its own, and a master too, is in a VRF.
    pub(crate) fn has_master(&self, interface: &str) -> bool {
        let link = format!("class/net/{interface}/master");
        is_file_name(interface) && self.namespaced_sys().stat(&link).is_ok()
    }

    pub(crate) fn is_exclusive(&self) -> bool {
        let is_shared = self.sys.read("module/ib_core/parameters/netns_mode");
        is_shared.as_deref() == Ok("N")
    }

    fn if_other_sysfs(&self, sys: &OwnedFd) -> Result<Option<Directory>> {
        if !is_sysfs(sys)? {
            return Ok(None);
        }
        // Each network namespace has one sysfs superblock, so the same one shows the same devices.
        let own_superblock = fstat(self.sys.descriptor()?)?.st_dev;
        let devices = fstatat(sys, "devices", AtFlags::AT_SYMLINK_NOFOLLOW);
        if devices.is_ok_and(|devices| devices.st_dev == own_superblock) {
            return Ok(None);
        }
        Ok(Some(Directory::confined(sys.try_clone()?)?))
    }
}

fn is_sysfs(directory: impl AsFd) -> nix::Result<bool> {
    Ok(fstatfs(directory)?.filesystem_type() == SYSFS_MAGIC)
}
