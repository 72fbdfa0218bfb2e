//! The `/sys`, `/dev/infiniband` and `/proc/driver` that a snapshot describes, as a list of files
//! to make.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use crate::host::pci::{config_space, vpd};
use crate::host::software::{MAKER_OF_MACHINE, MEMORY_PEERS};
use crate::host::{
    Class, Device, DeviceNumber, Fact, Function, Gid, Host, Link, Listing, NODE_DIR,
    NVIDIA_DIRECTORY, Node, NodeFile, NvidiaDriver, Port, Reach, Software,
};

/// Nobody but root can make a device node, so `/dev/null` stands in for each, and sysfs states its
/// number.
const STAND_IN: &str = "null";
const STAND_IN_NUMBER: DeviceNumber = DeviceNumber::NULL;
const STAND_IN_WITH_WRONG_NUMBER: &str = "zero";

/// All paths are absolute. Make the links last: then nothing is ever written through one.
#[derive(Default)]
pub(crate) struct Files {
    pub directories: BTreeSet<String>,
    /// Each with its content.
    pub attributes: BTreeMap<String, Vec<u8>>,
    /// Each with the name in `/dev` of the device that stands in for it.
    pub nodes: BTreeMap<String, &'static str>,
    /// Each with its target.
    pub links: BTreeMap<String, String>,
}

impl Files {
    pub(crate) fn of(host: &Host) -> Self {
        let mut files = Self::default();
        files.directories.insert("/sys/class".to_owned());
        files.directories.insert("/sys/devices".to_owned());
        for directory in host.classes() {
            let path = directory.class.path();
            files.fact(&path, "abi_version", directory.abi_version.as_ref().into());
            files.directories.insert(path);
        }
        let is_shared = if host.is_exclusive() { "N" } else { "Y" };
        files.attribute("/sys/module/ib_core/parameters", "netns_mode", is_shared);
        for function in host.pci_functions() {
            files.function(function);
        }
        files.gpus(host);
        files.software(host.software());
        for device in host.devices() {
            files.device(device);
        }
        for other in host.without_verbs() {
            files.function(&other.function);
            files.interfaces(&other.function, &other.interfaces, &other.upper_interfaces);
            if let Some(name) = &other.name {
                files.rdma_device(&other.function, name);
            }
        }
        if let Some(rdma_cm) = host.rdma_cm() {
            let entry = "/sys/devices/virtual/misc/rdma_cm";
            files.link_in_sys("/sys/class/misc/rdma_cm", entry);
            files.node(entry, rdma_cm);
        }
        for node in host.capability_nodes() {
            files.node_file(node);
        }
        for link in host.udev_links() {
            files.link(format!("{NODE_DIR}/{}", link.path()), link.target());
        }
        files
    }

    fn function(&mut self, function: &Function) {
        let (Some(path), Some(address)) = (function.pci_path(), function.pci()) else {
            return;
        };
        let directory = format!("/sys/devices/{path}");
        self.link_in_sys(&format!("/sys/bus/pci/devices/{address}"), &directory);
        match function.numa() {
            Fact::Absent => self.attribute(&directory, "numa_node", -1),
            numa => self.fact(&directory, "numa_node", numa),
        }
        self.fact(&directory, "vendor", function.vendor().map(pci_id));
        self.fact(&directory, "device", function.model().map(pci_id));
        self.fact(
            &directory,
            "class",
            function.class().map(|class| pci_id(class) + "00"),
        );
        // libibverbs finds a device's provider by this.
        if let (Fact::Known(vendor), Fact::Known(model)) = (function.vendor(), function.model()) {
            let alias = format!("pci:v{vendor:08X}d{model:08X}sv00000000sd00000000bc00sc00i00");
            self.attribute(&directory, "modalias", alias);
        }
        self.fact(&directory, "sriov_totalvfs", function.total_vfs());
        self.wiring(&directory, function);
        if let Fact::Known(pf) = function.physfn() {
            self.link(format!("{directory}/physfn"), format!("../{pf}"));
        }
        if let Fact::Known(driver) = function.driver() {
            let driver = format!("/sys/bus/pci/drivers/{driver}");
            self.link_in_sys(&format!("{driver}/{address}"), &directory);
            self.link_in_sys(&format!("{directory}/driver"), &driver);
        }
    }

    fn wiring(&mut self, directory: &str, function: &Function) {
        match (function.chip_id(), function.has_nvswitch_mark()) {
            (Fact::Unreadable, _) | (_, Fact::Unreadable) => {
                self.fact(directory, "vpd", Fact::<u8>::Unreadable)
            }
            (Fact::Absent, Fact::Absent) => {}
            (id, mark) => self.binary(directory, "vpd", vpd::with(id.known(), mark.is_true())),
        }
        for (which, link) in [("current", function.link()), ("max", function.best_link())] {
            self.fact(
                directory,
                &format!("{which}_link_speed"),
                link.map(|it| format!("{:.1} GT/s PCIe", it.speed)),
            );
            self.fact(
                directory,
                &format!("{which}_link_width"),
                link.map(|it| it.lanes),
            );
        }
        if let Fact::Known(group) = function.iommu_group() {
            self.link_in_sys(
                &format!("{directory}/iommu_group"),
                &format!("/sys/kernel/iommu_groups/{group}"),
            );
        }
        let acs = function.acs().known().map(|word| (config_space::ACS, word));
        let ats = function
            .has_ats()
            .known()
            .map(|_| (config_space::ATS, config_space::ATS_ENABLED));
        let words = Vec::from_iter(acs.into_iter().chain(ats));
        if function.acs().is_unreadable() {
            self.binary(directory, "config", Vec::new());
        } else if !words.is_empty() {
            let config = config_space::with_control_words(&words);
            self.binary(directory, "config", config);
        }
    }

    fn software(&mut self, software: &Software) {
        if software.is_vm == Some(true) {
            self.binary("/sys", MAKER_OF_MACHINE, b"QEMU".into());
        }
        for (name, version) in &software.modules {
            self.attribute(&format!("/sys/module/{name}"), "version", version);
        }
        let [peers, ..] = MEMORY_PEERS;
        for name in &software.memory_peers {
            self.attribute(&format!("/sys/{peers}/{name}"), "version", 1);
        }
        for (name, text) in software.nvidia.iter().flat_map(NvidiaDriver::files) {
            self.attribute(NVIDIA_DIRECTORY, name, text);
        }
    }

    fn details(&mut self, directory: &str, device: &Device) {
        let details = device.details();
        let function = format!("/sys/devices/{}", device.function.path());
        self.fact(directory, "fw_ver", details.firmware.as_ref().into());
        self.fact(directory, "board_id", details.board.as_ref().into());
        self.fact(&function, "p2p", details.p2p.as_ref().into());
        if let Some(interface) = device.interfaces().or_empty().first() {
            let interface = format!("{function}/net/{interface}");
            let flags = details.is_set_up.map(|it| format!("{:#x}", u8::from(it)));
            self.fact(&interface, "mtu", details.mtu.into());
            self.fact(&interface, "flags", flags.into());
        }
        if let Some(port) = device.ports().or_empty().first() {
            for (index, pkey) in [("0", details.pkey), ("1", details.full_pkey)] {
                let table = format!("{directory}/ports/{}/pkeys", port.number);
                self.fact(&table, index, pkey.map(|it| format!("{it:#06x}")).into());
            }
        }
    }

    fn gpus(&mut self, host: &Host) {
        for gpu in host.nvidia_gpus() {
            let information = gpu.information().cloned().unwrap_or_default();
            let directory = format!("{NVIDIA_DIRECTORY}/gpus/{}", gpu.address);
            self.attribute(&directory, "information", information.text());
        }
        for node in host.render_nodes() {
            if let Some(gpu) = host.pci_function(node.gpu) {
                let entry = format!("/sys/devices/{}/drm/renderD{}", gpu.path(), node.minor);
                self.link_in_sys(&format!("/sys/class/drm/renderD{}", node.minor), &entry);
                self.directories.insert(entry);
            }
        }
    }

    /// A snapshot does not say how the upper interfaces are stacked, so all sit on the first.
    fn interfaces(&mut self, function: &Function, own: &[String], upper: &[String]) {
        let net = format!("/sys/devices/{}/net", function.path());
        for name in own {
            self.directories.insert(format!("{net}/{name}"));
        }
        let Some(first) = own.first() else { return };
        for name in upper {
            let directory = format!("/sys/devices/virtual/net/{name}");
            self.link_in_sys(&format!("{net}/{first}/upper_{name}"), &directory);
            self.directories.insert(directory);
        }
    }

    fn device(&mut self, device: &Device) {
        let function = &device.function;
        let interfaces = device.interfaces().or_empty();
        let listing = device.identity().listing;
        self.function(function);
        self.interfaces(function, interfaces, device.upper_interfaces().or_empty());
        if let (Listing::Listed, Some(name)) = (listing, device.name()) {
            let directory = self.rdma_device(function, name);
            self.fact(&directory, "node_guid", device.guid());
            self.details(&directory, device);
            if function.is_parentless() {
                self.fact(&directory, "parent", interfaces.first().into());
            }
            for port in device.ports().or_empty() {
                self.port(&directory, port);
            }
        } else if listing != Listing::NoDirectory {
            self.directories
                .insert(format!("/sys/{}", Class::Devices.directory_in(function)));
        }

        for node in device.nodes() {
            let class = Node::class_of(&node.name);
            let entry = self.class_entry(class, function, &node.name);
            if listing != Listing::Unreadable {
                self.fact(&entry, "ibdev", node.ibdev.as_ref().into());
            }
            self.fact(&entry, "port", node.port.into());
            if class == Class::Verbs {
                self.attribute(&entry, "abi_version", device.details().abi.unwrap_or(1));
            }
            self.node(&entry, node);
            if let Some(companion) = &node.ibdev
                && device.name() != Some(companion)
            {
                self.rdma_device(function, companion);
            }
        }
    }

    fn rdma_device(&mut self, function: &Function, name: &str) -> String {
        let directory = self.class_entry(Class::Devices, function, name);
        self.attribute(&directory, "uevent", format!("NAME={name}"));
        directory
    }

    fn class_entry(&mut self, class: Class, function: &Function, name: &str) -> String {
        let entry = class.absolute_entry(function, name);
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
        self.fact(&directory, "link_layer", port.link().map(Link::sysfs_name));
        self.fact(&directory, "state", port.state().map(sysfs_state));
        self.fact(&directory, "rate", port.rate());
        self.fact(
            &directory,
            "sm_lid",
            port.sm_lid().map(|lid| format!("{lid:#x}")),
        );
        match port.gid() {
            Fact::Known(gid) => self.gid(&directory, gid),
            // A file in its place fails every listing.
            Fact::Unreadable => self.attribute(&directory, "gids", ""),
            Fact::Absent | Fact::OutOfSight => {}
        }
        self.directories.insert(directory);
    }

    fn gid(&mut self, port: &str, gid: Gid) {
        let index = gid.index.unwrap_or(0).to_string();
        self.attribute(&format!("{port}/gids"), &index, example_gid(gid));
        if gid.index.is_some() {
            let kind = if gid.roce_version == Some(1) {
                "IB/RoCE v1"
            } else {
                "RoCE v2"
            };
            self.attribute(&format!("{port}/gid_attrs/types"), &index, kind);
        }
    }

    fn node(&mut self, entry: &str, node: &Node) {
        let DeviceNumber { major, minor } = STAND_IN_NUMBER;
        let uevent = format!(
            "MAJOR={major}\nMINOR={minor}\nDEVNAME=infiniband/{}",
            node.name
        );
        self.attribute(entry, "uevent", uevent);
        if node.number.is_some() {
            self.attribute(entry, "dev", STAND_IN_NUMBER);
        }
        self.node_file(node);
    }

    fn node_file(&mut self, node: &Node) {
        self.directories.insert(NODE_DIR.to_owned());
        match node.file {
            NodeFile::Missing => {}
            NodeFile::NotADevice => self.attribute(NODE_DIR, &node.name, ""),
            NodeFile::Device { .. } => {
                let stand_in = match node.confirmed_number() {
                    Some(_) => STAND_IN,
                    None => STAND_IN_WITH_WRONG_NUMBER,
                };
                self.nodes.insert(node.path(), stand_in);
            }
        }
    }

    fn fact(&mut self, directory: &str, name: &str, fact: Fact<impl Display>) {
        match fact {
            Fact::Known(value) => self.attribute(directory, name, value),
            // A directory in its place fails every read, even root's.
            Fact::Unreadable => {
                self.directories.insert(format!("{directory}/{name}"));
            }
            Fact::Absent | Fact::OutOfSight => {}
        }
    }

    fn attribute(&mut self, directory: &str, name: &str, value: impl Display) {
        self.binary(directory, name, format!("{value}\n").into());
    }

    fn binary(&mut self, directory: &str, name: &str, content: Vec<u8>) {
        let path = format!("{directory}/{name}");
        self.add_directory_of(&path);
        self.attributes.insert(path, content);
    }

    /// A relative link, as sysfs makes them.
    fn link_in_sys(&mut self, path: &str, target: &str) {
        let up_to_sys = "../".repeat(path.matches('/').count().saturating_sub(2));
        self.link(
            path.to_owned(),
            up_to_sys + target.trim_start_matches("/sys/"),
        );
    }

    fn link(&mut self, path: String, target: String) {
        self.add_directory_of(&path);
        self.links.insert(path, target);
    }

    fn add_directory_of(&mut self, path: &str) {
        if let Some((directory, _)) = path.rsplit_once('/') {
            self.directories.insert(directory.to_owned());
        }
    }
}

fn pci_id(id: u16) -> String {
    format!("0x{id:04x}")
}

/// `4: ACTIVE`.
fn sysfs_state(state: &str) -> String {
    let in_order = ["nop", "down", "init", "armed", "active"];
    let code = in_order.iter().position(|known| *known == state);
    format!(
        "{}: {}",
        code.unwrap_or(in_order.len()),
        state.to_ascii_uppercase()
    )
}

/// A snapshot keeps no address, so a replay makes one up.
fn example_gid(gid: Gid) -> &'static str {
    match gid.reach {
        Reach::None => "0000:0000:0000:0000:0000:0000:0000:0000",
        Reach::LinkLocal => "fe80:0000:0000:0000:0000:0000:0000:0001",
        Reach::Routable if gid.is_ipv4 => "0000:0000:0000:0000:0000:ffff:c000:0201",
        Reach::Routable => "2001:0db8:0000:0000:0000:0000:0000:0001",
    }
}
