//! The vocabulary that every other module shares. Nothing here touches the system.

mod container;
mod device;
mod function;
mod inventory;
mod node;
mod port;

pub use container::{Container, DeviceRule, Network, Passed};
pub use device::{Device, Facts, Fault, Listing, Status};
pub use function::{Family, Function, Kind, PciAddress};
pub use inventory::{Class, ClassDir, Idle, Inventory, UdevLink};
pub use node::{DeviceNumber, NODE_DIR, Node, NodeFile, RDMA_CM, is_file_name};
pub use port::{Gid, Guid, Link, Port};
