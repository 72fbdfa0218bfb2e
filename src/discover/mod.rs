//! From sysfs and `/dev` to an `Inventory`. `scan` finds the devices and their order; `load` reads more on demand.

mod attributes;
mod netns;
mod nodes;
mod scan;
mod tree;

use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result};
use nix::fcntl::AtFlags;
use nix::sys::stat::{fstat, fstatat};
use nix::sys::statfs::{SYSFS_MAGIC, fstatfs};

use crate::model::{Facts, Inventory, Network};
use tree::Tree;

/// The hook's own `/sys` and `/dev`. They are held open, so they stay the host's in a container's namespace.
pub struct Host {
    sys: Tree,
    dev: Tree,
    /// The container's sysfs, where that shows another network namespace than the hook's.
    container_sys: Option<Tree>,
}

impl Host {
    pub fn open() -> Result<Self> {
        let open = |path| Tree::open(path).with_context(|| format!("cannot open {path}"));
        Ok(Self {
            sys: open("/sys")?,
            dev: open("/dev")?,
            container_sys: None,
        })
    }

    /// From now on, reads what differs between network namespaces below `sys`, if that really is a sysfs.
    pub fn look_through(&mut self, sys: OwnedFd) -> Result<()> {
        let look = || {
            // Each network namespace has one sysfs superblock, so the same one is the same view.
            let own = fstat(&self.sys)?.st_dev;
            let is_own_view = fstatat(&sys, "devices", AtFlags::AT_SYMLINK_NOFOLLOW)
                .is_ok_and(|it| it.st_dev == own);
            (is_sysfs(&sys)? && !is_own_view)
                .then(|| Tree::confined(sys))
                .transpose()
        };
        self.container_sys = look().context("cannot inspect the container's /sys")?;
        Ok(())
    }

    /// Like `look_through`, for a container that does not exist yet.
    pub fn look_into(&mut self, network: &Network) -> Result<()> {
        // In shared mode a new namespace shows every device, and making one is slow.
        if !is_sysfs(&self.sys)? || (*network == Network::New && !self.is_exclusive()) {
            return Ok(());
        }
        self.look_through(netns::mount_sysfs(network)?)
    }

    /// Everything, for an administrator's commands. This costs firmware commands.
    pub fn full_inventory(&self) -> Result<Inventory> {
        let mut inventory = self.scan()?;
        for device in &mut inventory.devices {
            self.load(device, Facts::all());
        }
        inventory.idle = self.idle(&inventory);
        for idle in &mut inventory.idle {
            // What cannot be read of it stays unknown: it is never given.
            let _ = self.load_function(&mut idle.function, Facts::all());
            idle.function.interfaces =
                attributes::interfaces(&self.sys, &idle.function).unwrap_or_default();
        }
        let addresses = self.sys.list("bus/pci/devices").unwrap_or_default();
        inventory.pci = addresses
            .iter()
            .filter_map(|address| self.pci_function(address))
            .collect();
        inventory.exclusive = self.is_exclusive();
        inventory.sort();
        Ok(inventory)
    }

    fn is_exclusive(&self) -> bool {
        self.sys
            .read("module/ib_core/parameters/netns_mode")
            .is_ok_and(|shared| shared == "N")
    }

    fn namespaced_sys(&self) -> &Tree {
        self.container_sys.as_ref().unwrap_or(&self.sys)
    }
}

fn is_sysfs(directory: &impl AsFd) -> nix::Result<bool> {
    Ok(fstatfs(directory)?.filesystem_type() == SYSFS_MAGIC)
}
