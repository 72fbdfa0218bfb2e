//! Which devices there are, and in what order: one `readlink` for each.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::errno::Errno;

use super::device::{Class, ClassDirectory, Device, Node};
use super::file_name::natural_order;
use super::inventory::Host;
use super::pci::{Family, Function};
use super::pci_address::PciAddress;
use super::source::Source;

const MELLANOX_DRIVERS: [&str; 2] = ["mlx4_core", "mlx5_core"];
/// How long to wait for a device that is changing namespace, before taking the indices as they are.
const TRANSIT_TIME: Duration = Duration::from_secs(1);

impl Host {
    pub(crate) fn this_machine() -> Result<Self> {
        Self::scan(&Rc::new(Source::open()?))
    }

    /// This machine, with the devices that the job's cgroup denies marked as such.
    pub(crate) fn within_this_job() -> Result<Self> {
        Self::scan(&Rc::new(Source::in_own_cgroup()?))
    }

    pub(crate) fn scan(source: &Rc<Source>) -> Result<Self> {
        let mut host = Self {
            source: Rc::clone(source),
            classes: read_classes(source)?,
            ..Self::default()
        };
        if host.has_class(Class::Verbs) {
            host.devices = read_devices(source)?;
        }
        // The drivers come second, or a device that appeared in between would pass for another
        // vendor's.
        let mut drivers = read_mellanox_drivers(source)?;
        for device in &mut host.devices {
            if let Some(driver) = device
                .function
                .own_pci()
                .and_then(|address| drivers.get(&address))
            {
                device.function.set_driver((*driver).into());
            }
        }
        put_in_index_order(&mut host.devices);

        for address in host
            .devices
            .iter()
            .filter_map(|device| device.function.own_pci())
        {
            drivers.remove(&address);
        }
        for (address, driver) in drivers {
            host.mellanox_without_verbs
                .push(format!("bus/pci/drivers/{driver}/{address}"));
        }
        Ok(host)
    }

    /// Like `scan`, for a request that names indices. A device has no verbs entry for a moment
    /// while it changes namespace, and the indices after it are then one too low, so this waits.
    pub(crate) fn scan_for_indices(source: &Rc<Source>) -> Result<Self> {
        let start = Instant::now();
        loop {
            let host = Self::scan(source)?;
            if host.function_in_transit().is_none() || start.elapsed() > TRANSIT_TIME {
                return Ok(host);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// The address of a function that has an RDMA device and, for now, no verbs entry.
    pub(crate) fn function_in_transit(&self) -> Option<&str> {
        self.in_transit
            .get_or_init(|| self.find_function_in_transit())
            .as_deref()
    }

    fn find_function_in_transit(&self) -> Option<String> {
        if self.devices.is_empty() {
            return None;
        }
        let mut links = self.mellanox_without_verbs.iter();
        let link =
            links.find(|link| self.source.sys.stat(&format!("{link}/infiniband")).is_ok())?;
        link.rsplit('/').next().map(str::to_owned)
    }
}

/// Sorts the devices as enroot's script counts them, with other vendors' last, and numbers them.
pub(crate) fn put_in_index_order(devices: &mut [Device]) {
    devices.sort_by_cached_key(family_and_pci);
    for ties in devices.chunk_by_mut(|a, b| family_and_pci(a) == family_and_pci(b)) {
        ties.sort_by(|a, b| tie_break(a).cmp(&tie_break(b)));
    }
    for (index, device) in devices.iter_mut().enumerate() {
        device.index = index;
    }
}

fn family_and_pci(device: &Device) -> (Family, bool, Option<PciAddress>) {
    let pci = device.function.pci();
    (device.function.family(), pci.is_none(), pci)
}

fn tie_break(device: &Device) -> [(usize, &str); 3] {
    // Verbs numbers change when a device moves, so the name is steadier. Mellanox's devices keep
    // the order of enroot's script.
    let name = match device.function.family() {
        Family::Other => device.name().unwrap_or_default(),
        _ => "",
    };
    [device.function.address(), name, device.verbs_name()].map(natural_order)
}

fn read_classes(source: &Source) -> Result<Vec<ClassDirectory>> {
    let mut classes = Vec::new();
    for class in Class::ALL {
        let path = ["class/", class.name()].concat();
        if if_exists(source.sys.stat(&path), &path)?.is_some() {
            let path = path + "/abi_version";
            let abi_version = if_exists(source.sys.read(&path), &path)?;
            classes.push(ClassDirectory { class, abi_version });
        }
    }
    Ok(classes)
}

/// Which of Mellanox's drivers each function is bound to. Two listings cost less than following
/// every function's `driver` link.
fn read_mellanox_drivers(source: &Source) -> Result<BTreeMap<PciAddress, &'static str>> {
    let mut drivers = BTreeMap::new();
    for driver in MELLANOX_DRIVERS {
        let path = ["bus/pci/drivers/", driver].concat();
        let listed = source.sys.for_each_name(&path, |name| {
            if let Some(address) = PciAddress::parse(name) {
                drivers.insert(address, driver);
            }
        });
        if_exists(listed, &path)?;
    }
    Ok(drivers)
}

/// `infiniband_verbs` is the place to start, because it is the same in every network namespace.
fn read_devices(source: &Rc<Source>) -> Result<Vec<Device>> {
    const CANNOT_LIST: &str = "cannot list /sys/class/infiniband_verbs";
    let class = source
        .sys
        .below("class/infiniband_verbs")
        .context(CANNOT_LIST)?;
    let mut names = Vec::new();
    class
        .for_each_name(".", |name| names.push(name.to_owned()))
        .context(CANNOT_LIST)?;
    let mut devices = Vec::with_capacity(names.len());
    for name in names {
        if !Node::is_verbs_name(&name) {
            continue;
        }
        let target = match class.read_link(&name) {
            Err(Errno::ENOENT) => continue,
            // Without its parent a device has no place in the order, and those after it would
            // shift.
            other => other
                .with_context(|| format!("cannot read the link {}/{name}", Class::Verbs.path()))?,
        };
        let path = Class::Verbs.parent_in(&target, &name).unwrap_or("unknown");
        let function = Function::at(source, path.to_owned());
        devices.push(Device::new(function, name));
    }
    Ok(devices)
}

fn if_exists<T>(result: nix::Result<T>, path: &str) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(Errno::ENOENT) => Ok(None),
        Err(error) => Err(error).context(format!("cannot read /sys/{path}")),
    }
}
