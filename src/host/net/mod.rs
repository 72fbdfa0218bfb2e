//! What RDMA has to do with networks: link layers, GIDs, interfaces and namespaces.

mod addresses;
pub(crate) mod gid;
mod link;
pub(crate) mod namespace;
pub(crate) mod uppers;

pub(crate) use addresses::{Addresses, Holders};
pub(crate) use gid::{Gid, GidEntry, GidTable, Holder, Reach};
pub(crate) use link::Link;
pub(crate) use namespace::Network;
