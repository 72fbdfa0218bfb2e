//! Whether a device can be given to a container.

use std::fmt;

use super::node::{Node, NodeFile};

/// Whether the parent's `infiniband/` directory lists the device, in the container's network
/// namespace.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Listing {
    Listed,
    NotListed,
    NoDirectory,
    Unreadable,
}

/// All that a status depends on. No other attribute can make a device broken.
#[derive(Clone, Debug)]
pub(crate) struct Identity {
    pub verbs: Node,
    pub listing: Listing,
    /// Whether this process's device cgroup keeps the verbs node closed.
    pub is_denied: bool,
}

impl Identity {
    pub(crate) fn status(&self) -> Status {
        // What else is wrong with another job's device is no concern of this one.
        if self.is_denied {
            return Status::Denied;
        }
        if self.verbs.ibdev.is_none() || self.verbs.number.is_none() {
            return Status::Broken(Fault::Unreadable);
        }
        match self.listing {
            Listing::Listed => {}
            Listing::NotListed => return Status::Held,
            Listing::NoDirectory => return Status::Broken(Fault::NoRdmaDevice),
            Listing::Unreadable => return Status::Broken(Fault::Unreadable),
        }
        match self.verbs.file {
            NodeFile::Missing => Status::Broken(Fault::NoNode),
            NodeFile::NotADevice => Status::Broken(Fault::NotADevice),
            NodeFile::Device { .. } if self.verbs.confirmed_number().is_none() => {
                Status::Broken(Fault::WrongNumber)
            }
            NodeFile::Device { .. } => Status::Usable,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fault {
    NoNode,
    NotADevice,
    WrongNumber,
    NoRdmaDevice,
    Unreadable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Status {
    Usable,
    /// In another network namespace, such as a pod's, and so of no use in this one.
    Held,
    /// The scheduler has not allocated it to the job in which this process runs.
    Denied,
    Broken(Fault),
}

impl Status {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Usable => "usable",
            Self::Held => "held",
            Self::Denied => "denied",
            Self::Broken(_) => "broken",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Usable => "usable",
            Self::Held => "held in another network namespace",
            Self::Denied => "denied by the job's device cgroup",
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
