//! The RDMA directories of `/sys/class`.

use super::{Function, Node};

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

    /// The class that lists one of a device's nodes.
    pub fn of(node: &Node) -> Self {
        if Node::is_verbs_name(&node.name) {
            Self::Verbs
        } else {
            Self::Management
        }
    }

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
        ["/sys/class/", self.name()].concat()
    }

    /// The directory, below `/sys`, that holds a function's entries of this class.
    pub fn directory_in(self, function: &Function) -> String {
        ["devices/", function.path(), "/", self.name()].concat()
    }

    /// The real directory, below `/sys`, that this class's link `name` leads to.
    pub fn entry(self, function: &Function, name: &str) -> String {
        ["devices/", function.path(), "/", self.name(), "/", name].concat()
    }
}

/// A class that the host has.
#[derive(Clone, Debug, PartialEq)]
pub struct ClassDirectory {
    pub class: Class,
    pub abi_version: Option<String>,
}
