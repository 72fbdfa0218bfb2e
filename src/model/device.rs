//! One RDMA device: a `uverbsN` entry and all that belongs to it.

use std::fmt;

use super::{Family, Function, Guid, Link, Node, NodeFile, Port};

bitflags::bitflags! {
    /// The groups of attributes that discovery reads on demand.
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    pub struct Facts: u16 {
        const NAME = 1;
        const STATUS = 1 << 1;
        const MANAGEMENT = 1 << 2;
        const KIND = 1 << 3;
        const DRIVER = 1 << 4;
        const VENDOR = 1 << 5;
        const NUMA = 1 << 6;
        const INTERFACES = 1 << 7;
        const GUID = 1 << 8;
        const LINK = 1 << 9;
        /// Costs a firmware command for each port.
        const PORT_STATE = 1 << 10;
        /// Costs a firmware command for each port.
        const RATE = 1 << 11;
        /// What only `doctor`, `labels` and `snapshot` use. Costs firmware commands.
        const HEALTH = 1 << 12;
    }
}

/// What the parent's `infiniband/` directory says, in the container's network namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Listing {
    Listed,
    NotListed,
    NoDirectory,
    #[default]
    Unreadable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    NoNode,
    NotADevice,
    WrongNumber,
    NoRdmaDevice,
    Unreadable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Usable,
    Held,
    Broken(Fault),
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Usable => "usable",
            Self::Held => "held",
            Self::Broken(_) => "broken",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Usable => "usable",
            Self::Held => "held in another network namespace",
            Self::Broken(Fault::NoNode) => "broken (no node in /dev/infiniband)",
            Self::Broken(Fault::NotADevice) => {
                "broken (its file in /dev/infiniband is no character device)"
            }
            Self::Broken(Fault::WrongNumber) => "broken (its node has the wrong device number)",
            Self::Broken(Fault::NoRdmaDevice) => "broken (no infiniband/ directory in sysfs)",
            Self::Broken(Fault::Unreadable) => {
                "broken (its sysfs entry vanished or cannot be read)"
            }
        })
    }
}

/// A field holds its default until the fact that covers it is `known`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Device {
    pub known: Facts,
    pub function: Function,
    pub verbs: Node,
    pub listing: Listing,
    /// umad and issm, with those of a companion: a device on the same function that has no verbs node.
    pub management: Vec<Node>,
    /// The interfaces in the hook's network namespace, when that is not the container's.
    pub host_interfaces: Vec<String>,
    pub guid: Option<Guid>,
    pub ports: Vec<Port>,
}

impl Device {
    /// The RDMA name; empty if it could not be read.
    #[expect(
        clippy::misnamed_getters,
        reason = "`verbs.name` is the node's name, not the device's"
    )]
    pub fn name(&self) -> &str {
        &self.verbs.ibdev
    }

    pub fn status(&self) -> Status {
        match (self.listing, self.verbs.file) {
            _ if self.name().is_empty() || self.verbs.number.is_none() => {
                Status::Broken(Fault::Unreadable)
            }
            (Listing::Unreadable, _) => Status::Broken(Fault::Unreadable),
            (Listing::NoDirectory, _) => Status::Broken(Fault::NoRdmaDevice),
            (Listing::NotListed, _) => Status::Held,
            (Listing::Listed, NodeFile::Missing) => Status::Broken(Fault::NoNode),
            (Listing::Listed, NodeFile::NotADevice) => Status::Broken(Fault::NotADevice),
            (Listing::Listed, _) if self.verbs.confirmed_number().is_none() => {
                Status::Broken(Fault::WrongNumber)
            }
            (Listing::Listed, _) => Status::Usable,
        }
    }

    pub fn is_usable(&self) -> bool {
        self.status() == Status::Usable
    }

    pub fn is_mellanox(&self) -> bool {
        self.function.family() != Family::Other
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        std::iter::once(&self.verbs).chain(&self.management)
    }

    /// The device's own nodes before a companion's, umad before issm, then by number.
    pub fn sort_management(&mut self) {
        let own = &self.verbs.ibdev;
        self.management.sort_by_cached_key(|node| {
            (
                node.ibdev != *own,
                node.ibdev.clone(),
                node.name.starts_with("issm"),
                node.name.len(),
                node.name.clone(),
            )
        });
    }

    pub fn has_link(&self, link: Link) -> bool {
        self.ports.iter().any(|port| port.link == Some(link))
            || (self.ports.is_empty() && self.function.link_by_class() == Some(link))
    }

    /// Whether its GUID and its ports are out of sight, as a held device's are.
    pub fn is_hidden(&self) -> bool {
        self.listing != Listing::Listed
    }

    /// How messages name a device: `0000:3b:00.0 (mlx5_1)`.
    pub fn label(&self) -> String {
        let name = if self.name().is_empty() {
            &self.verbs.name
        } else {
            self.name()
        };
        format!("{} ({name})", self.function.address())
    }
}
