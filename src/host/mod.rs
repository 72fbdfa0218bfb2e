//! A host's RDMA devices, from its sysfs or from a snapshot.
//!
//! A scan finds the devices and their order. Everything else is read when it is first asked for.

mod addresses;
mod class;
mod device;
mod directory;
mod driverless;
mod fact;
mod function;
mod gid;
mod gpu;
mod guid;
mod management;
mod netns;
mod node;
mod pairs;
mod pci_address;
mod port;
mod scan;
pub mod selinux;
pub mod snapshot;
mod source;
mod status;
mod udev;
mod uppers;
mod vpd;
mod without_pods;

use std::cell::OnceCell;
use std::collections::HashMap;
use std::rc::Rc;

use anyhow::Result;

pub use class::{Class, ClassDirectory};
pub use device::Device;
pub use fact::Fact;
pub use function::{Family, Function, Kind};
pub use gid::{Gid, Holder, Reach};
pub use gpu::{Gpu, Maker, PROC_DIRECTORY as NVIDIA_DIRECTORY, RenderNode, number_after};
pub use guid::Guid;
pub use netns::Network;
pub use node::{DeviceNumber, NODE_DIR, Node, NodeFile, RDMA_CM, is_file_name};
pub use pairs::{Pairs, Partner, TOPOLOGY_FILE, TOPOLOGY_VERSION};
pub use pci_address::PciAddress;
pub use port::{Link, Port};
pub use source::Source;
pub use status::{Fault, Status};
pub use udev::UdevLink;

/// The PCI vendor.
const MELLANOX: u16 = 0x15b3;

/// RDMA hardware that has no verbs node, and so can be given to no container.
#[derive(Clone, Debug)]
pub struct WithoutVerbs {
    pub function: Function,
    /// The RDMA device, if the driver registered one.
    pub name: Option<String>,
    pub interfaces: Vec<String>,
    pub upper_interfaces: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Host {
    source: Rc<Source>,
    devices: Vec<Device>,
    classes: Vec<ClassDirectory>,
    /// The links, below `/sys`, to the functions of Mellanox's drivers that have no verbs node.
    mellanox_without_verbs: Vec<String>,
    without_verbs: OnceCell<Vec<WithoutVerbs>>,
    pci_functions: OnceCell<Vec<Function>>,
    rdma_cm: OnceCell<Option<Node>>,
    capability_nodes: OnceCell<Vec<Node>>,
    in_transit: OnceCell<Option<String>>,
    udev_links: OnceCell<Vec<UdevLink>>,
    is_exclusive: OnceCell<bool>,
    gpus: gpu::Gpus,
    pairs: OnceCell<Pairs>,
}

impl Host {
    /// In index order.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    pub fn classes(&self) -> &[ClassDirectory] {
        &self.classes
    }

    pub fn has_class(&self, class: Class) -> bool {
        self.classes
            .iter()
            .any(|directory| directory.class == class)
    }

    pub fn without_verbs(&self) -> &[WithoutVerbs] {
        self.without_verbs.get_or_init(|| self.read_without_verbs())
    }

    /// Whether there is RDMA hardware that only lacks the `ib_uverbs` module.
    pub fn lacks_uverbs_module(&self) -> bool {
        !self.has_class(Class::Verbs) && !self.without_verbs().is_empty()
    }

    pub fn has_rdma_hardware(&self) -> bool {
        !self.devices.is_empty() || self.lacks_uverbs_module()
    }

    /// Every PCI function, RDMA or not, in the order of their paths.
    pub fn pci_functions(&self) -> &[Function] {
        self.pci_functions.get_or_init(|| self.read_pci_functions())
    }

    /// One PCI function, such as a GPU, without reading the others.
    pub fn pci_function(&self, address: PciAddress) -> Option<Function> {
        match self.pci_functions.get() {
            Some(all) => all
                .iter()
                .find(|function| function.pci() == Some(address))
                .cloned(),
            None => self.function_behind(&format!("bus/pci/devices/{address}")),
        }
    }

    /// The function whose directory this is, below `/sys/devices`.
    pub fn function_at(&self, path: &str) -> Function {
        let all = self.pci_functions.get().map_or(&[][..], Vec::as_slice);
        let position = all.binary_search_by_key(&path, Function::path).ok();
        match position.and_then(|position| all.get(position)) {
            Some(known) => known.clone(),
            None => Function::at(&self.source, path.to_owned()),
        }
    }

    pub fn data_direct_functions(&self) -> Vec<&Function> {
        let functions = self.pci_functions().iter();
        functions.filter(|it| it.is_data_direct()).collect()
    }

    /// The pairs that a snapshot has recorded, or else those of this machine's topology file.
    pub fn pairs(&self) -> Result<&Pairs> {
        if let Some(pairs) = self.pairs.get().or(self.source.pairs.as_ref()) {
            return Ok(pairs);
        }
        let installed = Pairs::installed()?;
        Ok(self.pairs.get_or_init(|| installed))
    }

    /// The pairs that are this very host's: for a snapshot, only those that it has recorded.
    pub fn own_pairs(&self) -> Result<Pairs> {
        if self.source.is_live() {
            return self.pairs().cloned();
        }
        Ok(self.pairs.get().cloned().unwrap_or_default())
    }

    pub fn set_pairs(&mut self, pairs: Pairs) {
        self.pairs = pairs.into();
    }

    pub fn rdma_cm(&self) -> Option<&Node> {
        self.rdma_cm
            .get_or_init(|| Node::read_rdma_cm(&self.source))
            .as_ref()
    }

    /// `mlx5_perm_ctrl_*`. Whoever opens one gains rights on every mlx5 device of the host.
    pub fn capability_nodes(&self) -> &[Node] {
        self.capability_nodes
            .get_or_init(|| Node::read_capability_nodes(&self.source))
    }

    /// A node that belongs to no RDMA device, such as `mlx5_perm_ctrl_local`, as `/dev` has it.
    pub fn other_node(&self, name: &str) -> Option<Node> {
        if !Node::is_other_name(name) {
            return None;
        }
        Node::read_from_dev(&self.source, name)
    }

    pub fn udev_links(&self) -> &[UdevLink] {
        self.udev_links
            .get_or_init(|| UdevLink::read_all(&self.source))
    }

    /// Whether an RDMA device belongs to one network namespace only.
    pub fn is_exclusive(&self) -> bool {
        *self.is_exclusive.get_or_init(|| self.source.is_exclusive())
    }

    /// Each device, and for a VF or scalable function the device on the PF that it is carved from.
    pub fn devices_with_their_pfs(&self) -> Vec<(&Device, Option<&Device>)> {
        let mut pfs = HashMap::new();
        for device in &self.devices {
            if device.function.is(Kind::Pf) {
                pfs.entry(device.function.pci()).or_insert(device);
            }
        }
        let mut pairs = Vec::new();
        for device in &self.devices {
            pairs.push((device, pfs.get(&device.function.carved_from()).copied()));
        }
        pairs
    }
}
