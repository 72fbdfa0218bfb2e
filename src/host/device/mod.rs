//! An RDMA device, with its nodes and ports.

mod attributes;
mod class;
mod details;
mod details_reader;
mod guid;
pub(crate) mod management;
mod node;
mod port;
mod status;
mod udev;

pub(crate) use attributes::Device;
pub(crate) use class::{Class, ClassDirectory};
pub(crate) use details::{Details, FULL_MEMBER};
pub(crate) use guid::Guid;
pub(crate) use node::{DeviceNumber, NODE_DIR, Node, NodeFile, RDMA_CM};
pub(crate) use port::Port;
pub(crate) use status::{Fault, Identity, Listing, Status};
pub(crate) use udev::UdevLink;
