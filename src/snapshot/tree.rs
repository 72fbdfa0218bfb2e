//! The `/sys` and `/dev/infiniband` that a snapshot describes, as a list of files.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{
    Class, Device, DeviceNumber, Function, Gid, Inventory, Link, Listing, NODE_DIR, Node, NodeFile,
    PciAddress, Port,
};

/// Nobody but root can make a device node, so `/dev/null` stands in for each, and sysfs states its number.
const STAND_IN: (&str, DeviceNumber) = ("null", DeviceNumber { major: 1, minor: 3 });
const STAND_IN_WITH_WRONG_NUMBER: &str = "zero";

/// All paths are absolute. Make the links last: then nothing is ever written through one.
#[derive(Default)]
pub struct Tree {
    pub directories: BTreeSet<String>,
    pub files: BTreeMap<String, String>,
    /// Each with the name in `/dev` of the device that stands in for it.
    pub nodes: BTreeMap<String, &'static str>,
    pub links: BTreeMap<String, String>,
}

impl Tree {
    pub fn of(inventory: &Inventory) -> Self {
        let mut tree = Self::default();
        tree.directories
            .extend(["/sys/class".to_owned(), "/sys/devices".to_owned()]);
        for dir in &inventory.classes {
            tree.directories.insert(dir.class.path());
            tree.attribute(&dir.class.path(), "abi_version", dir.abi_version.as_ref());
        }
        let shared = if inventory.exclusive { "N" } else { "Y" };
        tree.attribute("/sys/module/ib_core/parameters", "netns_mode", Some(shared));
        inventory
            .pci
            .iter()
            .for_each(|function| tree.function(function));
        inventory
            .devices
            .iter()
            .for_each(|device| tree.device(device));
        for idle in &inventory.idle {
            tree.function(&idle.function);
            if let Some(name) = &idle.name {
                tree.rdma_device(&idle.function, name);
            }
        }
        if let Some(rdma_cm) = &inventory.rdma_cm {
            let entry = "/sys/devices/virtual/misc/rdma_cm";
            tree.link_in_sys("/sys/class/misc/rdma_cm", entry);
            tree.node(entry, rdma_cm);
        }
        for link in &inventory.udev_links {
            tree.link(format!("{NODE_DIR}/{}", link.path()), link.target());
        }
        tree
    }

    fn function(&mut self, function: &Function) {
        let Some(pci_path) = function.pci_path() else {
            return;
        };
        let pci = format!("/sys/devices/{pci_path}");
        let address = function
            .pci()
            .as_ref()
            .map(PciAddress::to_string)
            .unwrap_or_default();
        let id = |id: Option<u16>| id.map(|id| format!("0x{id:04x}"));
        self.link_in_sys(&format!("/sys/bus/pci/devices/{address}"), &pci);
        self.attribute(&pci, "numa_node", Some(function.numa.map_or(-1, i64::from)));
        self.attribute(&pci, "vendor", id(function.vendor));
        self.attribute(&pci, "device", id(function.model));
        self.attribute(&pci, "class", id(function.class).map(|class| class + "00"));
        self.attribute(
            &pci,
            "sriov_totalvfs",
            Some(function.total_vfs).filter(|&count| count > 0),
        );
        if let Some(pf) = function.physfn {
            self.link(format!("{pci}/physfn"), format!("../{pf}"));
        }
        if let Some(driver) = &function.driver {
            let driver = format!("/sys/bus/pci/drivers/{driver}");
            self.link_in_sys(&format!("{driver}/{address}"), &pci);
            self.link_in_sys(&format!("{pci}/driver"), &driver);
        }
        let interfaces = function.interfaces.iter();
        self.directories
            .extend(interfaces.map(|name| format!("/sys/devices/{}/net/{name}", function.path)));
    }

    fn device(&mut self, device: &Device) {
        let function = &device.function;
        self.function(function);
        if device.listing == Listing::Listed {
            let directory = self.rdma_device(function, device.name());
            self.attribute(&directory, "node_guid", device.guid);
            self.attribute(
                &directory,
                "parent",
                function
                    .interfaces
                    .first()
                    .filter(|_| function.is_parentless()),
            );
            device
                .ports
                .iter()
                .for_each(|port| self.port(&directory, port));
        } else if device.listing != Listing::NoDirectory {
            self.directories
                .insert(format!("/sys/devices/{}/infiniband", function.path));
        }
        for node in device.nodes() {
            let class = if node.name == device.verbs.name {
                Class::Verbs
            } else {
                Class::Management
            };
            let entry = self.class_entry(class, function, &node.name);
            self.attribute(
                &entry,
                "ibdev",
                Some(&node.ibdev).filter(|_| device.listing != Listing::Unreadable),
            );
            self.attribute(&entry, "port", node.port);
            self.attribute(&entry, "abi_version", (class == Class::Verbs).then_some(1));
            self.node(&entry, node);
            if node.ibdev != device.name() {
                self.rdma_device(function, &node.ibdev);
            }
        }
    }

    fn rdma_device(&mut self, function: &Function, name: &str) -> String {
        let directory = self.class_entry(Class::Devices, function, name);
        self.attribute(&directory, "uevent", Some(format!("NAME={name}")));
        directory
    }

    fn class_entry(&mut self, class: Class, function: &Function, name: &str) -> String {
        let entry = format!("/sys/{}", class.entry(function, name));
        self.directories.insert(entry.clone());
        self.link_in_sys(&format!("{}/{name}", class.path()), &entry);
        if !function.is_parentless() {
            self.link(
                format!("{entry}/device"),
                format!("../../../{}", function.address()),
            );
        }
        entry
    }

    fn port(&mut self, device: &str, port: &Port) {
        let directory = format!("{device}/ports/{}", port.number);
        self.directories.insert(directory.clone());
        let state = port.state.as_ref().map(|state| {
            let code = ["nop", "down", "init", "armed", "active"]
                .iter()
                .position(|known| known == state);
            format!("{}: {}", code.unwrap_or(5), state.to_ascii_uppercase())
        });
        let gid = port.gid.map(|gid| match gid {
            Gid::None => "0000:0000:0000:0000:0000:0000:0000:0000",
            Gid::LinkLocal => "fe80:0000:0000:0000:0000:0000:0000:0001",
            Gid::Routable => "0000:0000:0000:0000:0000:ffff:c000:0201",
        });
        self.attribute(&directory, "link_layer", port.link.map(Link::sysfs_name));
        self.attribute(&directory, "state", state);
        self.attribute(&directory, "rate", port.rate.as_ref());
        self.attribute(
            &directory,
            "sm_lid",
            port.sm_lid.map(|lid| format!("{lid:#x}")),
        );
        self.attribute(&format!("{directory}/gids"), "0", gid);
    }

    fn node(&mut self, entry: &str, node: &Node) {
        let (stand_in, number) = STAND_IN;
        let uevent = format!(
            "MAJOR={}\nMINOR={}\nDEVNAME=infiniband/{}",
            number.major, number.minor, node.name
        );
        self.attribute(entry, "uevent", Some(uevent));
        self.attribute(entry, "dev", node.number.and(Some(number)));
        self.directories.insert(NODE_DIR.to_owned());
        match node.file {
            NodeFile::Missing => {}
            NodeFile::NotADevice => self.attribute(NODE_DIR, &node.name, Some("")),
            NodeFile::Device { .. } => {
                let source = if node.confirmed_number().is_some() {
                    stand_in
                } else {
                    STAND_IN_WITH_WRONG_NUMBER
                };
                self.nodes.insert(node.path(), source);
            }
        }
    }

    fn attribute(&mut self, directory: &str, name: &str, value: Option<impl std::fmt::Display>) {
        if let Some(value) = value {
            self.directories.insert(directory.to_owned());
            self.files
                .insert(format!("{directory}/{name}"), format!("{value}\n"));
        }
    }

    /// A relative link, as sysfs makes them.
    fn link_in_sys(&mut self, path: &str, target: &str) {
        let depth = path.matches('/').count().saturating_sub(2);
        self.link(
            path.to_owned(),
            format!(
                "{}{}",
                "../".repeat(depth),
                target.trim_start_matches("/sys/")
            ),
        );
    }

    fn link(&mut self, path: String, target: String) {
        self.directories.extend(
            path.rsplit_once('/')
                .map(|(directory, _)| directory.to_owned()),
        );
        self.links.insert(path, target);
    }
}
