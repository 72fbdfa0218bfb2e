//! One RDMA device: a `uverbsN` entry and all that belongs to it.

use std::cell::OnceCell;

use nix::errno::Errno;
use nix::net::if_::if_nametoindex;

use super::class::Class;
use super::details::Details;
use super::guid::Guid;
use super::management;
use super::node::{DeviceNumber, Node};
use super::port::Port;
use super::status::{Identity, Listing, Status};
use crate::host::directory::Directory;
use crate::host::fact::{Fact, Lazy};
use crate::host::file_name::is_file_name;
use crate::host::net::{Link, uppers};
use crate::host::pci::{Family, Function, MELLANOX};
use crate::host::source::Source;
use crate::host::topology_file::Partner;

/// Each getter reads on first use and remembers, so nothing has to say beforehand what to read.
#[derive(Clone, Debug)]
pub(crate) struct Device {
    /// Its place among the host's devices, by which a request can name it.
    pub index: usize,
    pub function: Function,
    verbs_name: String,
    pub(crate) name: OnceCell<Option<String>>,
    pub(crate) identity: OnceCell<Box<Identity>>,
    pub(crate) management_nodes: OnceCell<Vec<Node>>,
    pub(crate) interfaces: Lazy<Vec<String>>,
    host_interfaces: Lazy<Vec<String>>,
    pub(crate) upper_interfaces: Lazy<Vec<String>>,
    pub(crate) guid: Lazy<Guid>,
    pub(crate) ports: Lazy<Vec<Port>>,
    pub(crate) details: OnceCell<Box<Details>>,
}

impl Device {
    pub(crate) fn new(function: Function, verbs_name: String) -> Self {
        Self {
            index: 0,
            function,
            verbs_name,
            name: OnceCell::new(),
            identity: OnceCell::new(),
            management_nodes: OnceCell::new(),
            interfaces: Lazy::unread(),
            host_interfaces: Lazy::unread(),
            upper_interfaces: Lazy::unread(),
            guid: Lazy::unread(),
            ports: Lazy::unread(),
            details: OnceCell::new(),
        }
    }

    /// `uverbs3`. Unlike `verbs`, this reads nothing.
    pub(crate) fn verbs_name(&self) -> &str {
        &self.verbs_name
    }

    /// The RDMA name, such as `mlx5_1`, unless it cannot be read.
    pub(crate) fn name(&self) -> Option<&str> {
        let name = self
            .name
            .get_or_init(|| Node::owner_now(&self.function, &self.verbs_name));
        name.as_deref()
    }

    /// How messages name a device: `0000:3b:00.0 (mlx5_1)`.
    pub(crate) fn label(&self) -> String {
        let name = self.name().unwrap_or(&self.verbs_name);
        format!("{} ({name})", self.function.address())
    }

    /// Whether a line of the topology file means this device.
    pub(crate) fn is_named_by(&self, partner: &Partner) -> bool {
        match partner {
            Partner::Address(address) => {
                self.function.pci() == Some(*address)
                    || self.function.carved_from() == Some(*address)
            }
            Partner::Name(name) => self
                .name()
                .is_some_and(|own| own.eq_ignore_ascii_case(name)),
        }
    }

    pub(crate) fn index_and_label(&self) -> String {
        format!("{} = {}", self.index, self.label())
    }

    /// What no other device's loss can shift: its address, or a soft device's name.
    pub(crate) fn steady_name(&self) -> &str {
        match self.function.is_parentless() {
            true => self.name().unwrap_or_default(),
            false => self.function.address(),
        }
    }

    /// Whether its node is `/dev/null` under another name, as in a replay.
    pub(crate) fn is_stand_in(&self) -> bool {
        self.verbs().number == Some(DeviceNumber::NULL)
    }

    pub(crate) fn is_efa(&self) -> bool {
        self.function.driver() == Fact::Known("efa")
    }

    pub(crate) fn is_mellanox(&self) -> bool {
        self.function.family() != Family::Other
    }

    /// Whether its function is going or gone. A scan takes such a one for another vendor's, since
    /// it is no longer bound to Mellanox's driver.
    pub(crate) fn is_vanishing(&self) -> bool {
        let entry = Class::Verbs.entry(&self.function, &self.verbs_name);
        let is_gone = self.name().is_none() && self.source().is_missing(&entry);
        let is_unbound = self.function.driver() == Fact::Absent
            && self.function.vendor() == Fact::Known(MELLANOX);
        is_gone || is_unbound
    }

    pub(crate) fn status(&self) -> Status {
        self.identity().status()
    }

    pub(crate) fn is_usable(&self) -> bool {
        self.status() == Status::Usable
    }

    /// Whether sysfs does not show its GUID and its ports, as it does not for a held device.
    pub(crate) fn is_out_of_sight(&self) -> bool {
        self.identity().listing != Listing::Listed
    }

    pub(crate) fn verbs(&self) -> &Node {
        &self.identity().verbs
    }

    /// umad and issm, with those of a companion: a device on the same function that has no verbs
    /// node, such as `smi0`.
    pub(crate) fn management_nodes(&self) -> &[Node] {
        self.management_nodes
            .get_or_init(|| management::read_nodes(&self.function, &self.verbs_name, self.name()))
    }

    /// The verbs node, then the management nodes.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Node> {
        std::iter::once(self.verbs()).chain(self.management_nodes())
    }

    /// The network interfaces, as the container sees them.
    pub(crate) fn interfaces(&self) -> Fact<&[String]> {
        let sys = self.source().namespaced_sys();
        self.interfaces
            .get(|| self.read_interfaces(sys))
            .map(Vec::as_slice)
    }

    /// The interfaces in the hook's network namespace, if that is not the container's.
    pub(crate) fn host_interfaces(&self) -> Fact<&[String]> {
        let source = self.source();
        if source.container_sys.is_none() {
            return Fact::Absent;
        }
        self.host_interfaces
            .get(|| self.read_interfaces(&source.sys))
            .map(Vec::as_slice)
    }

    /// The bonds, VLANs and bridges above its interfaces, in the hook's network namespace.
    pub(crate) fn upper_interfaces(&self) -> Fact<&[String]> {
        self.upper_interfaces
            .get(|| self.read_upper_interfaces())
            .map(Vec::as_slice)
    }

    pub(crate) fn guid(&self) -> Fact<Guid> {
        self.guid.get(|| self.read_guid()).copied()
    }

    pub(crate) fn ports(&self) -> Fact<&[Port]> {
        self.ports.get(|| self.read_ports()).map(Vec::as_slice)
    }

    /// Whether one of its ports has this link layer. Without ports to ask, the PCI class tells.
    pub(crate) fn has_link(&self, link: Link) -> Fact<bool> {
        match self.ports() {
            Fact::Known([]) | Fact::Absent => self.function.link_by_class().map(|own| own == link),
            Fact::OutOfSight => match self.function.link_by_class() {
                Fact::Known(own) => Fact::Known(own == link),
                _ => Fact::OutOfSight,
            },
            Fact::Known(_) | Fact::Unreadable => {
                self.any_port(|port| port.link().map(|own| own == link))
            }
        }
    }

    pub(crate) fn has_active_port(&self) -> bool {
        self.any_port(|port| port.state().map(|state| state == "active"))
            .is_true()
    }

    /// The ports that a job would use: the active ones, or all while none is.
    pub(crate) fn ports_in_use(&self) -> Vec<&Port> {
        let mut ports = Vec::from_iter(self.ports().or_empty());
        // Reading a state costs a firmware command, which a single port can do without.
        if ports.len() > 1 && self.has_active_port() {
            ports.retain(|port| port.is_in("active"));
        }
        ports
    }

    /// Whether this process's network namespace has none of the device's interfaces. NVIDIA's OFED
    /// then hides all of its GIDs.
    pub(crate) fn is_in_another_network(&self) -> bool {
        let is_here = |name: &String| if_nametoindex(name.as_str()).is_ok();
        match self.interfaces().or_empty() {
            [] => true,
            names => self.source().is_the_kernels() && !names.iter().any(is_here),
        }
    }

    /// Whether `test` holds for some port. It stops at the first, since each can cost a firmware
    /// command.
    pub(crate) fn any_port(&self, test: impl Fn(&Port) -> Fact<bool>) -> Fact<bool> {
        let ports = match self.ports() {
            Fact::Known(ports) => ports,
            not_known => return not_known.map(|_| false),
        };
        let mut answer = Fact::Known(false);
        for port in ports {
            match test(port) {
                Fact::Known(true) => return Fact::Known(true),
                Fact::Unreadable => answer = Fact::Unreadable,
                _ => {}
            }
        }
        answer
    }

    pub(crate) fn identity(&self) -> &Identity {
        self.identity.get_or_init(|| {
            let ibdev = self.name().map(str::to_owned);
            let verbs = Node::read(&self.function, &self.verbs_name, ibdev);
            Box::new(Identity {
                is_denied: self.source().is_denied(&verbs.path()),
                verbs,
                listing: self.read_listing(),
            })
        })
    }

    pub(crate) fn source(&self) -> &Source {
        &self.function.source
    }

    /// The RDMA device's own directory below `/sys`, if the container's network namespace has it.
    pub(super) fn directory(&self) -> Option<String> {
        let name = self.name().filter(|_| !self.is_out_of_sight())?;
        Some(Class::Devices.entry(&self.function, name))
    }

    fn read_listing(&self) -> Listing {
        let Some(name) = self.name() else {
            return Listing::Unreadable;
        };
        let sys = self.source().namespaced_sys();
        match sys.stat(&Class::Devices.entry(&self.function, name)) {
            Ok(_) => Listing::Listed,
            Err(Errno::ENOENT) => match sys.stat(&Class::Devices.directory_in(&self.function)) {
                Ok(_) => Listing::NotListed,
                Err(_) => Listing::NoDirectory,
            },
            Err(_) => Listing::Unreadable,
        }
    }

    fn read_interfaces(&self, sys: &Directory) -> Fact<Vec<String>> {
        if !self.function.is_parentless() {
            return self.function.read_interfaces(sys);
        }
        let Some(name) = self.name() else {
            return Fact::Absent;
        };
        // Soft RoCE names the interface that it runs on in an attribute.
        let attribute = format!("{}/parent", Class::Devices.entry(&self.function, name));
        Fact::from_read(sys.read(&attribute))
            .filter_map(|interface| is_file_name(&interface).then(|| vec![interface]))
    }

    fn read_upper_interfaces(&self) -> Fact<Vec<String>> {
        let sys = &self.source().sys;
        self.read_interfaces(sys)
            .and_then(|own| uppers::read(sys, self.function.path(), &own))
    }

    fn read_guid(&self) -> Fact<Guid> {
        let Some(directory) = self.directory() else {
            return Fact::OutOfSight;
        };
        let text = self
            .source()
            .namespaced_sys()
            .read(&format!("{directory}/node_guid"));
        Fact::from_read(text).filter_map(|text| Guid::parse(&text))
    }

    fn read_ports(&self) -> Fact<Vec<Port>> {
        let Some(directory) = self.directory() else {
            return Fact::OutOfSight;
        };
        let names = self
            .source()
            .namespaced_sys()
            .list(&format!("{directory}/ports"));
        Fact::from_read(names).map(|names| {
            let mut ports = Vec::new();
            for number in names.iter().filter_map(|name| name.parse().ok()) {
                ports.push(Port::at(&self.function.source, directory.clone(), number));
            }
            ports
        })
    }
}
