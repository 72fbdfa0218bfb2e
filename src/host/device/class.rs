//! The RDMA directories of `/sys/class`.

use crate::host::pci::{Function, below_devices};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Class {
    Devices,
    Verbs,
    Management,
    /// Only older kernels have it.
    ConnectionManager,
}

impl Class {
    pub(crate) const ALL: [Self; 4] = [
        Self::Devices,
        Self::Verbs,
        Self::Management,
        Self::ConnectionManager,
    ];

    /// The directory's name, in `/sys/class` and in a device's parent.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Devices => "infiniband",
            Self::Verbs => "infiniband_verbs",
            Self::Management => "infiniband_mad",
            Self::ConnectionManager => "infiniband_cm",
        }
    }

    pub(crate) fn path(self) -> String {
        ["/sys/class/", self.name()].concat()
    }

    /// The directory, below `/sys`, that holds a function's entries of this class.
    pub(crate) fn directory_in(self, function: &Function) -> String {
        ["devices/", function.path(), "/", self.name()].concat()
    }

    /// The real directory, below `/sys`, that this class's link `name` leads to.
    pub(crate) fn entry(self, function: &Function, name: &str) -> String {
        ["devices/", function.path(), "/", self.name(), "/", name].concat()
    }

    /// The parent's path, from the target of this class's link: `../../devices/PARENT/CLASS/NAME`.
    pub(crate) fn parent_in<'a>(self, target: &'a str, name: &str) -> Option<&'a str> {
        let directory = below_devices(target)?
            .strip_suffix(name)?
            .strip_suffix('/')?;
        directory.strip_suffix(self.name())?.strip_suffix('/')
    }

    /// The same directory as a link's target in a container.
    pub(crate) fn absolute_entry(self, function: &Function, name: &str) -> String {
        ["/sys/", &self.entry(function, name)].concat()
    }
}

/// A class that the host has.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ClassDirectory {
    pub class: Class,
    pub abi_version: Option<String>,
}
