//! Reading a device's attributes, each only when something asks for it.

use nix::errno::Errno;

use super::Host;
use super::tree::Tree;
use crate::model::{
    Class, Device, Facts, Function, Gid, Guid, Link, Listing, PciAddress, Port, is_file_name,
};

const OF_PORTS: Facts = Facts::LINK
    .union(Facts::PORT_STATE)
    .union(Facts::RATE)
    .union(Facts::HEALTH);
const OF_FUNCTIONS: Facts = Facts::KIND
    .union(Facts::DRIVER)
    .union(Facts::VENDOR)
    .union(Facts::LINK)
    .union(Facts::NUMA)
    .union(Facts::HEALTH);
/// The facts that differ between network namespaces.
const NAMESPACED: Facts = OF_PORTS.union(Facts::GUID).union(Facts::INTERFACES);

impl Host {
    /// Adds `facts` to what is known of `device`. What cannot be read affects this device alone.
    pub fn load(&self, device: &mut Device, mut facts: Facts) {
        if facts.intersects(NAMESPACED | Facts::STATUS | Facts::MANAGEMENT) {
            facts |= Facts::NAME | Facts::STATUS;
        }
        facts -= device.known;
        if facts.is_empty() {
            return;
        }
        device.known |= facts;

        let entry = Class::Verbs.entry(&device.function, &device.verbs.name);
        if facts.contains(Facts::NAME) {
            device.verbs.ibdev = self.ibdev(&entry);
        }
        if facts.contains(Facts::STATUS) {
            self.locate(&mut device.verbs, &entry);
            device.listing = self.listing(device);
        }
        if facts.contains(Facts::MANAGEMENT) {
            device.management = self.management_nodes(device);
            device.sort_management();
        }
        // A device with a fact missing would slip past an exclusion, and an image can blank one with a volume.
        if self
            .load_function(&mut device.function, facts)
            .and_then(|()| self.load_namespaced(device, facts))
            .is_err()
        {
            self.load(device, Facts::STATUS);
            device.listing = Listing::Unreadable;
            (device.guid, device.ports) = (None, Vec::new());
        }
    }

    pub(super) fn load_function(&self, function: &mut Function, facts: Facts) -> nix::Result<()> {
        let wants = |fact| facts.contains(fact);
        let Some(path) = function
            .pci_path()
            .filter(|_| facts.intersects(OF_FUNCTIONS))
        else {
            return Ok(());
        };
        let pci = self.sys.below(&format!("devices/{path}"))?;
        let linked_name = |link| {
            Ok::<_, Errno>(
                optional(pci.read_link(link))?
                    .and_then(|it| Some(it.rsplit('/').next()?.to_owned())),
            )
        };
        // A class has two more digits than an id, for its programming interface.
        let id = |name| {
            Ok::<_, Errno>(
                optional(pci.read(name))?
                    .and_then(|it| u16::from_str_radix(it.get(2..6)?, 16).ok()),
            )
        };
        let number =
            |name| Ok::<_, Errno>(optional(pci.read(name))?.and_then(|it| it.parse().ok()));
        if wants(Facts::KIND) {
            function.physfn = linked_name("physfn")?
                .as_deref()
                .and_then(PciAddress::parse);
        }
        if wants(Facts::DRIVER) && function.driver.is_none() {
            function.driver = linked_name("driver")?;
        }
        if wants(Facts::VENDOR) {
            function.vendor = id("vendor")?;
        }
        if wants(Facts::LINK) {
            function.class = id("class")?;
        }
        if wants(Facts::NUMA) {
            function.numa = number("numa_node")?;
        }
        if wants(Facts::HEALTH) {
            function.model = id("device")?;
            function.total_vfs = number("sriov_totalvfs")?.unwrap_or(0);
        }
        Ok(())
    }

    fn listing(&self, device: &Device) -> Listing {
        let exists = |name| {
            self.namespaced_sys().stat(
                Class::Devices
                    .entry(&device.function, name)
                    .trim_end_matches('/'),
            )
        };
        if device.name().is_empty() {
            return Listing::Unreadable;
        }
        match exists(device.name()) {
            Ok(_) => Listing::Listed,
            Err(Errno::ENOENT) if exists("").is_ok() => Listing::NotListed,
            Err(Errno::ENOENT) => Listing::NoDirectory,
            Err(_) => Listing::Unreadable,
        }
    }

    fn load_namespaced(&self, device: &mut Device, facts: Facts) -> nix::Result<()> {
        let sys = self.namespaced_sys();
        if facts.contains(Facts::INTERFACES) {
            device.function.interfaces = device_interfaces(sys, device)?;
            if self.container_sys.is_some() {
                device.host_interfaces = device_interfaces(&self.sys, device)?;
            }
        }
        if device.is_hidden() || !facts.intersects(OF_PORTS | Facts::GUID) {
            return Ok(());
        }
        let Some(directory) =
            optional(sys.below(&Class::Devices.entry(&device.function, device.name())))?
        else {
            return Ok(());
        };
        if facts.contains(Facts::GUID) {
            device.guid = optional(directory.read("node_guid"))?
                .as_deref()
                .and_then(Guid::parse);
        }
        if facts.intersects(OF_PORTS) && device.ports.is_empty() {
            let numbers = optional(directory.list("ports"))?.unwrap_or_default();
            let numbers = numbers.iter().filter_map(|number| number.parse().ok());
            device.ports = numbers
                .map(|number| Port {
                    number,
                    ..Port::default()
                })
                .collect();
        }
        device
            .ports
            .iter_mut()
            .try_for_each(|port| load_port(&directory, port, facts))
    }
}

/// `None` for the answers with which drivers say that an attribute does not apply.
fn optional<T>(result: nix::Result<T>) -> nix::Result<Option<T>> {
    match result {
        Err(Errno::ENOENT | Errno::EINVAL | Errno::EOPNOTSUPP | Errno::ENODATA) => Ok(None),
        other => other.map(Some),
    }
}

pub fn interfaces(sys: &Tree, function: &Function) -> nix::Result<Vec<String>> {
    if function.is_parentless() {
        return Ok(Vec::new());
    }
    Ok(optional(sys.list(&format!("devices/{}/net", function.path)))?.unwrap_or_default())
}

fn device_interfaces(sys: &Tree, device: &Device) -> nix::Result<Vec<String>> {
    if !device.function.is_parentless() {
        return interfaces(sys, &device.function);
    }
    // Soft RoCE names the interface that it runs on in an attribute.
    let attribute = format!(
        "{}/parent",
        Class::Devices.entry(&device.function, device.name())
    );
    Ok(optional(sys.read(&attribute))?
        .into_iter()
        .filter(|name| is_file_name(name))
        .collect())
}

fn load_port(device: &Tree, port: &mut Port, facts: Facts) -> nix::Result<()> {
    let directory = format!("ports/{}", port.number);
    let read = |name| optional(device.read(&format!("{directory}/{name}")));
    if facts.contains(Facts::LINK) {
        port.link = read("link_layer")?.as_deref().map(Link::from_sysfs);
    }
    if facts.contains(Facts::PORT_STATE) {
        // `4: ACTIVE`
        port.state =
            read("state")?.and_then(|state| Some(state.split_once(": ")?.1.to_ascii_lowercase()));
    }
    if facts.contains(Facts::RATE) {
        port.rate = read("rate")?;
    }
    if facts.contains(Facts::HEALTH) {
        port.sm_lid = read("sm_lid")?
            .and_then(|lid| u32::from_str_radix(lid.trim_start_matches("0x"), 16).ok());
        port.gid = optional(device.below(&format!("{directory}/gids")))?
            .and_then(|table| best_gid(&table));
    }
    Ok(())
}

fn best_gid(table: &Tree) -> Option<Gid> {
    let mut best = Gid::None;
    for index in table.list(".").ok()? {
        let gid = table.read(&index).unwrap_or_default();
        let is_zero = |groups: &str| groups.chars().all(|c| matches!(c, '0' | ':'));
        // An unused entry is all zeros, or on some drivers just the link-local prefix.
        match gid.strip_prefix("fe80") {
            Some(rest) if !is_zero(rest) => best = Gid::LinkLocal,
            None if !is_zero(&gid) => return Some(Gid::Routable),
            _ => {}
        }
    }
    Some(best)
}
