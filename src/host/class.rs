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

    /// The class that lists a device's node of this name.
    pub fn of(node_name: &str) -> Self {
        if Node::is_verbs_name(node_name) {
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

    /// The same directory as a link's target in a container.
    pub fn absolute_entry(self, function: &Function, name: &str) -> String {
        [
            "/sys/devices/",
            function.path(),
            "/",
            self.name(),
            "/",
            name,
        ]
        .concat()
    }
}

/// The path, below `/sys`, of an attribute of one of a function's nodes.
pub fn node_attribute(function: &Function, node_name: &str, attribute: &str) -> String {
    let class = Class::of(node_name).name();
    [
        "devices/",
        function.path(),
        "/",
        class,
        "/",
        node_name,
        "/",
        attribute,
    ]
    .concat()
}

/// A class that the host has.
#[derive(Clone, Debug, PartialEq)]
pub struct ClassDirectory {
    pub class: Class,
    pub abi_version: Option<String>,
}
