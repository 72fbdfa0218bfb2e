//! A host's RDMA devices, from its sysfs or from a snapshot.
//!
//! A scan finds the devices and their order. Everything else is read when it is first asked for.

mod allocated;
pub(crate) mod cover;
pub(crate) mod device;
mod directory;
mod driverless;
mod fact;
mod file_name;
mod gpu;
mod gpu_search;
mod inventory;
mod net;
pub(crate) mod pci;
mod pci_address;
pub(crate) mod scan;
pub(crate) mod selinux;
pub(crate) mod software;
mod source;
mod topology_file;
mod without_verbs;

pub(crate) use allocated::is_rdma_function;
pub(crate) use device::{
    Class, ClassDirectory, Details, Device, DeviceNumber, FULL_MEMBER, Fault, Guid, Identity,
    Listing, NODE_DIR, Node, NodeFile, Port, RDMA_CM, Status, UdevLink,
};
pub(crate) use directory::Directory;
pub(crate) use fact::Fact;
pub(crate) use file_name::{is_file_name, natural_order, number_after};
pub(crate) use gpu::{Gpu, Gpus, Information, Maker, NVIDIA_DIRECTORY, RenderNode};
pub(crate) use inventory::Host;
pub(crate) use net::{Gid, GidEntry, GidTable, Holder, Link, Network, Reach};
pub(crate) use pci::{Family, Function, Kind, MELLANOX, PcieLink, Wiring};
pub(crate) use pci_address::PciAddress;
pub(crate) use software::{NvidiaDriver, Software};
pub(crate) use source::Source;
pub(crate) use topology_file::{
    Pairs, Partner, TOPOLOGY_FILE, TOPOLOGY_FILE_NAME, TOPOLOGY_VERSION, Topology,
};
pub(crate) use without_verbs::WithoutVerbs;
