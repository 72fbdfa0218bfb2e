//! All that is known of a host's RDMA layout, whether from sysfs or from a snapshot.

use std::collections::HashMap;

use super::{Device, Family, Function, Kind, Node, PciAddress};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Devices,
    Verbs,
    Management,
    /// Only older kernels have it.
    ConnectionManager,
}

impl Class {
    pub const ALL: [Self; 4] = [
        Self::Devices,
        Self::Verbs,
        Self::Management,
        Self::ConnectionManager,
    ];

    /// The directory's name, in `/sys/class` and in a device's parent.
    pub fn name(self) -> &'static str {
        match self {
            Self::Devices => "infiniband",
            Self::Verbs => "infiniband_verbs",
            Self::Management => "infiniband_mad",
            Self::ConnectionManager => "infiniband_cm",
        }
    }

    pub fn path(self) -> String {
        format!("/sys/class/{}", self.name())
    }

    /// The real directory of this class's entry `name`, below `/sys`.
    pub fn entry(self, function: &Function, name: &str) -> String {
        format!("devices/{}/{}/{name}", function.path, self.name())
    }
}

/// A class directory that exists.
#[derive(Clone, Debug, PartialEq)]
pub struct ClassDir {
    pub class: Class,
    pub abi_version: Option<String>,
}

/// One of udev's links, such as `by-ibdev/uverbs-mlx5_0` to `../uverbs0`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct UdevLink {
    pub directory: &'static str,
    pub name: String,
    pub node: String,
}

impl UdevLink {
    pub const DIRECTORIES: [&str; 2] = ["by-ibdev", "by-path"];

    /// Below `/dev/infiniband`.
    pub fn path(&self) -> String {
        format!("{}/{}", self.directory, self.name)
    }

    pub fn target(&self) -> String {
        format!("../{}", self.node)
    }
}

/// RDMA hardware without a verbs node.
#[derive(Clone, Debug, PartialEq)]
pub struct Idle {
    pub function: Function,
    /// The RDMA device, if the driver registered one.
    pub name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inventory {
    /// A device's position is its index.
    pub devices: Vec<Device>,
    pub idle: Vec<Idle>,
    /// The PCI functions that `near=` may name.
    pub pci: Vec<Function>,
    pub classes: Vec<ClassDir>,
    pub rdma_cm: Option<Node>,
    /// Nodes of no device, such as `mlx5_perm_ctrl_local`, that an OCI config names.
    pub other_nodes: Vec<Node>,
    pub udev_links: Vec<UdevLink>,
    /// Whether an RDMA device belongs to one network namespace only.
    pub exclusive: bool,
}

impl Inventory {
    /// Puts the devices into index order, and the rest into an order that does not depend on its source.
    pub fn sort(&mut self) {
        self.devices.sort_by_cached_key(|device| {
            let function = &device.function;
            // Verbs numbers change when a device moves, so a name is the better tie-break where one is needed.
            let name = if function.family() == Family::Other {
                device.name()
            } else {
                &device.verbs.name
            };
            let by_number = |text: &str| (text.len(), text.to_owned());
            let pci = function.pci();
            (
                function.family(),
                pci.is_none(),
                pci,
                by_number(function.address()),
                by_number(name),
            )
        });
        self.idle
            .sort_unstable_by(|a, b| (&a.function.path, &a.name).cmp(&(&b.function.path, &b.name)));
        self.pci.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        self.udev_links.sort_unstable();
    }

    pub fn has_class(&self, class: Class) -> bool {
        self.classes.iter().any(|dir| dir.class == class)
    }

    /// Whether there is RDMA hardware that only lacks the `ib_uverbs` module.
    pub fn lacks_uverbs_module(&self) -> bool {
        !self.has_class(Class::Verbs) && !self.idle.is_empty()
    }

    pub fn pci_function(&self, address: PciAddress) -> Option<&Function> {
        self.pci
            .iter()
            .find(|function| function.pci() == Some(address))
    }

    /// For each VF and scalable function, the index of the device on the PF that it is carved from.
    pub fn pf_indices(&self) -> Vec<Option<usize>> {
        let functions = || self.devices.iter().map(|device| &device.function);
        let pfs = functions()
            .enumerate()
            .rev()
            .filter(|(_, function)| function.kind() == Kind::Pf);
        let by_address: HashMap<_, _> = pfs
            .map(|(index, function)| (function.pci(), index))
            .collect();
        functions()
            .map(|function| by_address.get(&function.carved_from()).copied())
            .collect()
    }
}
