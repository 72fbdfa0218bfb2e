//! Which devices there are, and in what order: one `readlink` for each.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use nix::errno::Errno;

use super::Host;
use crate::model::{Class, ClassDir, Device, Facts, Function, Idle, Inventory, Node, is_file_name};

const MELLANOX_DRIVERS: [&str; 2] = ["mlx4_core", "mlx5_core"];

impl Host {
    pub fn scan(&self) -> Result<Inventory> {
        let mut inventory = Inventory {
            classes: self.classes()?,
            ..Inventory::default()
        };
        if inventory.has_class(Class::Verbs) {
            inventory.devices = self.devices()?;
        } else {
            inventory.idle = self.idle(&inventory);
        }
        inventory.rdma_cm = self.rdma_cm();
        inventory.udev_links = self.udev_links();
        inventory.sort();
        Ok(inventory)
    }

    /// Whether a Mellanox device is without its verbs entry, as it is for a moment while it changes namespace.
    /// The indices after it are then one too low.
    pub fn has_device_in_transit(&self, inventory: &Inventory) -> Result<bool> {
        let has_rdma_device = |link: &String| self.sys.stat(&format!("{link}/infiniband")).is_ok();
        Ok(!inventory.devices.is_empty()
            && self
                .mellanox_without_device(inventory)?
                .iter()
                .any(has_rdma_device))
    }

    pub fn pci_function(&self, address: &str) -> Option<Function> {
        let mut function = Function::at(self.device_path(&format!("bus/pci/devices/{address}"))?);
        self.load_function(&mut function, Facts::NUMA).ok()?;
        Some(function)
    }

    pub(super) fn idle(&self, inventory: &Inventory) -> Vec<Idle> {
        let mut idle = Vec::new();
        let parents: HashSet<_> = inventory
            .devices
            .iter()
            .map(|device| &device.function.path)
            .collect();
        for name in self.sys.list("class/infiniband").unwrap_or_default() {
            let target = self
                .sys
                .read_link(&format!("class/infiniband/{name}"))
                .unwrap_or_default();
            if let Some(path) =
                parent_in(&target, Class::Devices, &name).filter(|path| !parents.contains(path))
            {
                idle.push(Idle {
                    function: Function::at(path),
                    name: Some(name),
                });
            }
        }
        for link in self.mellanox_without_device(inventory).unwrap_or_default() {
            let path = self
                .device_path(&link)
                .filter(|path| idle.iter().all(|other| other.function.path != *path));
            idle.extend(path.map(|path| Idle {
                function: Function::at(path),
                name: None,
            }));
        }
        idle
    }

    fn classes(&self) -> Result<Vec<ClassDir>> {
        let mut classes = Vec::new();
        for class in Class::ALL {
            let path = format!("class/{}", class.name());
            if if_exists(self.sys.stat(&path), &path)?.is_some() {
                let path = format!("{path}/abi_version");
                classes.push(ClassDir {
                    class,
                    abi_version: if_exists(self.sys.read(&path), &path)?,
                });
            }
        }
        Ok(classes)
    }

    fn devices(&self) -> Result<Vec<Device>> {
        let cannot_list = || format!("cannot list {}", Class::Verbs.path());
        let class = self
            .sys
            .below("class/infiniband_verbs")
            .with_context(cannot_list)?;
        let names = class.list(".").with_context(cannot_list)?;
        let drivers = self.mellanox_functions()?;
        let mut devices = Vec::with_capacity(names.len());
        for name in names.into_iter().filter(|name| Node::is_verbs_name(name)) {
            let target = match class.read_link(&name) {
                Err(Errno::ENOENT) => continue,
                // Without its parent a device has no place in the order, and those after it would shift.
                other => other.with_context(|| {
                    format!("cannot read the link {}/{name}", Class::Verbs.path())
                })?,
            };
            let mut function = Function::at(
                parent_in(&target, Class::Verbs, &name).unwrap_or_else(|| "unknown".into()),
            );
            function.driver = drivers
                .get(function.address())
                .map(|&driver| driver.to_owned());
            let mut device = Device {
                function,
                verbs: Node::named(name),
                ..Device::default()
            };
            if !device.is_mellanox() {
                self.load(&mut device, Facts::NAME);
            }
            devices.push(device);
        }
        Ok(devices)
    }

    /// Their drivers, by address.
    fn mellanox_functions(&self) -> Result<HashMap<String, &'static str>> {
        let mut functions = HashMap::new();
        for driver in MELLANOX_DRIVERS {
            let path = format!("bus/pci/drivers/{driver}");
            let names = if_exists(self.sys.list(&path), &path)?.unwrap_or_default();
            functions.extend(
                names
                    .into_iter()
                    .filter(|name| name.contains(':'))
                    .map(|address| (address, driver)),
            );
        }
        Ok(functions)
    }

    /// The links to them in their drivers' directories.
    fn mellanox_without_device(&self, inventory: &Inventory) -> Result<Vec<String>> {
        let mut functions = self.mellanox_functions()?;
        for device in &inventory.devices {
            functions.remove(device.function.address());
        }
        Ok(functions
            .iter()
            .map(|(address, driver)| format!("bus/pci/drivers/{driver}/{address}"))
            .collect())
    }

    fn device_path(&self, link: &str) -> Option<String> {
        below_devices(&self.sys.read_link(link).ok()?).map(str::to_owned)
    }
}

fn if_exists<T>(result: nix::Result<T>, path: &str) -> Result<Option<T>> {
    match result {
        Err(Errno::ENOENT) => Ok(None),
        other => other
            .map(Some)
            .with_context(|| format!("cannot read /sys/{path}")),
    }
}

fn below_devices(target: &str) -> Option<&str> {
    let path = target
        .strip_prefix("/sys/")
        .unwrap_or(target)
        .trim_start_matches("../")
        .strip_prefix("devices/")?;
    path.split('/').all(is_file_name).then_some(path)
}

/// The parent's path, from the target of a class's link: `../../devices/PARENT/CLASS/NAME`.
fn parent_in(target: &str, class: Class, name: &str) -> Option<String> {
    let directory = below_devices(target)?
        .strip_suffix(name)?
        .strip_suffix('/')?;
    Some(
        directory
            .strip_suffix(class.name())?
            .strip_suffix('/')?
            .to_owned(),
    )
}
