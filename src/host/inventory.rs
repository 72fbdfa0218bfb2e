//! All that is known of one host.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use anyhow::Result;

use super::device::{Class, ClassDirectory, Device, Node, UdevLink};
use super::gpu::Gpus;
use super::pci::{Function, Kind};
use super::pci_address::PciAddress;
use super::software::Software;
use super::source::Source;
use super::topology_file::{Pairs, Topology};
use super::without_verbs::WithoutVerbs;

#[derive(Clone, Debug, Default)]
pub(crate) struct Host {
    pub source: Rc<Source>,
    pub devices: Vec<Device>,
    pub classes: Vec<ClassDirectory>,
    /// The links, below `/sys`, to the functions of Mellanox's drivers that have no verbs node.
    pub mellanox_without_verbs: Vec<String>,
    pub without_verbs: OnceCell<Vec<WithoutVerbs>>,
    pub pci_functions: OnceCell<Vec<Function>>,
    pub rdma_cm: OnceCell<Option<Node>>,
    pub capability_nodes: OnceCell<Vec<Node>>,
    pub in_transit: OnceCell<Option<String>>,
    pub udev_links: OnceCell<Vec<UdevLink>>,
    pub is_exclusive: OnceCell<bool>,
    pub gpus: Gpus,
    pub topology: OnceCell<Topology>,
    pub nvswitch_management: OnceCell<Result<BTreeSet<PciAddress>, String>>,
    pub software: OnceCell<Software>,
}

impl Host {
    /// In index order.
    pub(crate) fn devices(&self) -> &[Device] {
        &self.devices
    }

    pub(crate) fn classes(&self) -> &[ClassDirectory] {
        &self.classes
    }

    pub(crate) fn has_class(&self, class: Class) -> bool {
        self.classes
            .iter()
            .any(|directory| directory.class == class)
    }

    pub(crate) fn without_verbs(&self) -> &[WithoutVerbs] {
        self.without_verbs.get_or_init(|| {
            WithoutVerbs::read_all(&self.source, &self.devices, &self.mellanox_without_verbs)
        })
    }

    /// Whether there is RDMA hardware that only lacks the `ib_uverbs` module.
    pub(crate) fn lacks_uverbs_module(&self) -> bool {
        !self.has_class(Class::Verbs) && !self.without_verbs().is_empty()
    }

    pub(crate) fn has_rdma_hardware(&self) -> bool {
        !self.devices.is_empty() || self.lacks_uverbs_module()
    }

    /// Every PCI function, RDMA or not, in the order of their paths.
    pub(crate) fn pci_functions(&self) -> &[Function] {
        self.pci_functions.get_or_init(|| self.read_pci_functions())
    }

    /// One PCI function, such as a GPU, without reading the others.
    pub(crate) fn pci_function(&self, address: PciAddress) -> Option<Function> {
        match self.pci_functions.get() {
            Some(all) => all
                .iter()
                .find(|function| function.pci() == Some(address))
                .cloned(),
            None => Function::behind(&self.source, &format!("bus/pci/devices/{address}")),
        }
    }

    /// The function whose directory this is, below `/sys/devices`.
    pub(crate) fn function_at(&self, path: &str) -> Function {
        let all = self.pci_functions.get().map_or(&[][..], Vec::as_slice);
        let position = all.binary_search_by_key(&path, Function::path).ok();
        match position.and_then(|position| all.get(position)) {
            Some(known) => known.clone(),
            None => Function::at(&self.source, path.to_owned()),
        }
    }

    pub(crate) fn data_direct_functions(&self) -> Vec<&Function> {
        let functions = self.pci_functions().iter();
        functions.filter(|it| it.is_data_direct()).collect()
    }

    /// What a snapshot has recorded, or else this machine's topology file.
    pub(crate) fn topology(&self) -> Result<&Topology> {
        if let Some(topology) = self.topology.get().or(self.source.topology.as_ref()) {
            return Ok(topology);
        }
        let installed = Topology::installed()?;
        Ok(self.topology.get_or_init(|| installed))
    }

    pub(crate) fn pairs(&self) -> Result<&Pairs> {
        Ok(&self.topology()?.pairs)
    }

    /// What is this very host's: for a snapshot, only what it has recorded.
    pub(crate) fn own_topology(&self) -> Result<Topology> {
        if self.source.is_live() {
            return self.topology().cloned();
        }
        Ok(self.topology.get().cloned().unwrap_or_default())
    }

    /// Whether the topology file says so. One with an error stops only the requests that use `near=`.
    pub(crate) fn manages_nvswitches(&self, device: &Device) -> bool {
        let Some(address) = device.function.own_pci().filter(|_| device.is_mellanox()) else {
            return false;
        };
        let recorded = self
            .nvswitch_management
            .get_or_init(|| match self.topology() {
                Ok(topology) => Ok(topology.nvswitch_management.clone()),
                Err(error) => Err(format!("{error:#}")),
            });
        recorded.as_ref().is_ok_and(|all| all.contains(&address))
    }

    /// The topology file's error, if `manages_nvswitches` has met one.
    pub(crate) fn unread_nvswitch_management(&self) -> Option<&String> {
        self.nvswitch_management.get()?.as_ref().err()
    }

    pub(crate) fn software(&self) -> &Software {
        self.software.get_or_init(|| Software::read(&self.source))
    }

    pub(crate) fn rdma_cm(&self) -> Option<&Node> {
        self.rdma_cm
            .get_or_init(|| Node::read_rdma_cm(&self.source))
            .as_ref()
    }

    /// `mlx5_perm_ctrl_*`. Whoever opens one gains rights on every mlx5 device of the host.
    pub(crate) fn capability_nodes(&self) -> &[Node] {
        self.capability_nodes
            .get_or_init(|| Node::read_capability_nodes(&self.source))
    }

    /// A node that belongs to no RDMA device, such as `mlx5_perm_ctrl_local`, as `/dev` has it.
    pub(crate) fn other_node(&self, name: &str) -> Option<Node> {
        if !Node::is_other_name(name) {
            return None;
        }
        Node::read_from_dev(&self.source, name)
    }

    pub(crate) fn udev_links(&self) -> &[UdevLink] {
        self.udev_links
            .get_or_init(|| UdevLink::read_all(&self.source))
    }

    /// Whether an RDMA device belongs to one network namespace only.
    pub(crate) fn is_exclusive(&self) -> bool {
        *self.is_exclusive.get_or_init(|| self.source.is_exclusive())
    }

    /// As `rdma system` names it.
    pub(crate) fn namespace_mode(&self) -> &'static str {
        if self.is_exclusive() {
            "exclusive"
        } else {
            "shared"
        }
    }

    /// Each device, and for a VF or scalable function the device on the PF that it is carved from.
    pub(crate) fn devices_with_their_pfs(&self) -> Vec<(&Device, Option<&Device>)> {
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

    fn read_pci_functions(&self) -> Vec<Function> {
        let mut functions = Vec::new();
        for address in self.source.sys.list("bus/pci/devices").unwrap_or_default() {
            functions.extend(Function::behind(
                &self.source,
                &format!("bus/pci/devices/{address}"),
            ));
        }
        functions.sort_unstable_by(|a, b| a.path().cmp(b.path()));
        functions
    }
}
