//! From sysfs and `/dev` to an `Inventory`. `scan` finds the devices and their order; `load` reads more on demand.

mod attributes;
mod netns;
mod nodes;
mod scan;
mod tree;

use std::os::fd::OwnedFd;

use anyhow::{Context, Result};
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
        Ok(Self { sys: open("/sys")?, dev: open("/dev")?, container_sys: None })
    }

    /// From now on, reads what differs between network namespaces below `sys`, if that really is a sysfs.
    pub fn look_through(&mut self, sys: OwnedFd) -> Result<()> {
        let sys = Tree::confined(sys).context("cannot inspect the container's /sys")?;
        // Each network namespace has one sysfs superblock, so the same one is the same view.
        let superblock = |tree: &Tree| nix::sys::stat::fstat(tree).map(|stat| stat.st_dev);
        if is_sysfs(&sys) && superblock(&sys)? != superblock(&self.sys)? {
            self.container_sys = Some(sys);
        }
        Ok(())
    }

    /// Like `look_through`, for a container that does not exist yet.
    pub fn look_into(&mut self, network: &Network) -> Result<()> {
        // In shared mode a new namespace shows every device, and making one is slow.
        if !is_sysfs(&self.sys) || (*network == Network::New && !self.is_exclusive()) {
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
            self.load_function(&mut idle.function, Facts::all());
            idle.function.interfaces = attributes::interfaces(&self.sys, &idle.function).unwrap_or_default();
        }
        let addresses = self.sys.list("bus/pci/devices").unwrap_or_default();
        inventory.pci = addresses.iter().filter_map(|address| self.pci_function(address)).collect();
        inventory.pci.sort_by(|a, b| a.path.cmp(&b.path));
        inventory.exclusive = self.is_exclusive();
        Ok(inventory)
    }

    fn is_exclusive(&self) -> bool {
        self.sys.read("module/ib_core/parameters/netns_mode").is_ok_and(|shared| shared == "N")
    }

    fn namespaced_sys(&self) -> &Tree {
        self.container_sys.as_ref().unwrap_or(&self.sys)
    }
}

fn is_sysfs(tree: &Tree) -> bool {
    fstatfs(tree).is_ok_and(|stat| stat.filesystem_type() == SYSFS_MAGIC)
}
