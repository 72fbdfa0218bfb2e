//! Character devices in `/dev/infiniband`.

use std::fmt;
use std::str::FromStr;

use anyhow::Context;
use nix::libc::{S_IFCHR, S_IFMT};

use super::class::Class;
use crate::host::file_name::is_file_name;
use crate::host::pci::Function;
use crate::host::source::Source;

pub(crate) const NODE_DIR: &str = "/dev/infiniband";
pub(crate) const RDMA_CM: &str = "rdma_cm";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DeviceNumber {
    pub major: u32,
    pub minor: u32,
}

impl DeviceNumber {
    /// That of `/dev/null`.
    pub(crate) const NULL: Self = Self { major: 1, minor: 3 };

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (major, minor) = text.split_once(':')?;
        Some(Self {
            major: major.parse().ok()?,
            minor: minor.parse().ok()?,
        })
    }

    pub(crate) fn from_raw(rdev: nix::libc::dev_t) -> Self {
        Self {
            major: nix::libc::major(rdev),
            minor: nix::libc::minor(rdev),
        }
    }
}

impl FromStr for DeviceNumber {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        Self::parse(text).context("not a device number such as 231:192")
    }
}

impl fmt::Display for DeviceNumber {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.major, self.minor)
    }
}

/// What the host's `/dev/infiniband` holds under a node's name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum NodeFile {
    Missing,
    NotADevice,
    Device { number: DeviceNumber, mode: u32 },
}

impl NodeFile {
    fn read(source: &Source, name: &str) -> Self {
        match source.dev.stat(&["infiniband/", name].concat()) {
            Ok(file) if file.st_mode & S_IFMT == S_IFCHR => Self::Device {
                number: DeviceNumber::from_raw(file.st_rdev),
                mode: file.st_mode & 0o777,
            },
            Ok(_) => Self::NotADevice,
            Err(_) => Self::Missing,
        }
    }
}

/// A sysfs entry with a device number, and the file that goes with it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Node {
    /// `uverbs3`, `umad3`, `issm3` or `rdma_cm`.
    pub name: String,
    /// The RDMA device that the entry says it belongs to. `rdma_cm` belongs to none.
    pub ibdev: Option<String>,
    /// The number that sysfs states.
    pub number: Option<DeviceNumber>,
    pub file: NodeFile,
    /// The port that a management node serves.
    pub port: Option<u32>,
}

impl Node {
    /// Reads one of a function's nodes, which the caller has found to belong to `ibdev`.
    pub(crate) fn read(function: &Function, name: &str, ibdev: Option<String>) -> Self {
        let source = &function.source;
        let number = source.sys.read(&node_attribute(function, name, "dev"));
        Self {
            ibdev,
            ..Self::with_number(source, name, &number.unwrap_or_default())
        }
    }

    /// `number` is what the node's entry in sysfs states.
    fn with_number(source: &Source, name: &str, number: &str) -> Self {
        Self {
            name: name.to_owned(),
            ibdev: None,
            number: DeviceNumber::parse(number),
            file: NodeFile::read(source, name),
            port: None,
        }
    }

    /// Reads a node that has no entry in sysfs to compare it with.
    pub(crate) fn read_from_dev(source: &Source, name: &str) -> Option<Self> {
        let file @ NodeFile::Device { number, .. } = NodeFile::read(source, name) else {
            return None;
        };
        Some(Self {
            name: name.to_owned(),
            ibdev: None,
            number: Some(number),
            file,
            port: None,
        })
    }

    pub(crate) fn read_capability_nodes(source: &Source) -> Vec<Self> {
        let mut nodes = Vec::new();
        for name in source.dev.list("infiniband").unwrap_or_default() {
            if Self::is_capability_name(&name) {
                nodes.extend(Self::read_from_dev(source, &name));
            }
        }
        nodes
    }

    pub(crate) fn read_rdma_cm(source: &Source) -> Option<Self> {
        if let Ok(number) = source.sys.read("class/misc/rdma_cm/dev") {
            return Some(Self::with_number(source, RDMA_CM, &number));
        }
        // The minor number is dynamic, so a node that outlived its module may now be another
        // driver's.
        let node = Self::read_from_dev(source, RDMA_CM)?;
        let is_another_drivers = source
            .sys
            .stat(&format!("dev/char/{}", node.number?))
            .is_ok();
        (!is_another_drivers).then_some(node)
    }

    /// The RDMA device that a node of `function` belongs to at this moment. `None` if the function
    /// has no such node.
    pub(crate) fn owner_now(function: &Function, name: &str) -> Option<String> {
        let attribute = node_attribute(function, name, "ibdev");
        let ibdev = function.source.sys.read(&attribute).ok()?;
        is_file_name(&ibdev).then_some(ibdev)
    }

    /// The class that lists a device's node of this name.
    pub(crate) fn class_of(name: &str) -> Class {
        if Self::is_verbs_name(name) {
            Class::Verbs
        } else {
            Class::Management
        }
    }

    pub(crate) fn path(&self) -> String {
        format!("{NODE_DIR}/{}", self.name)
    }

    /// The node's number, if sysfs and `/dev` agree on it.
    pub(crate) fn confirmed_number(&self) -> Option<DeviceNumber> {
        match self.file {
            NodeFile::Device { number, .. } if self.number == Some(number) => Some(number),
            _ => None,
        }
    }

    pub(crate) fn is_verbs_name(name: &str) -> bool {
        is_numbered(name, "uverbs")
    }

    pub(crate) fn is_management_name(name: &str) -> bool {
        is_numbered(name, "umad") || is_numbered(name, "issm")
    }

    pub(crate) fn is_capability_name(name: &str) -> bool {
        name.starts_with("mlx5_perm_ctrl_")
    }

    /// Whether the policy's `management` says who gets a node of this name.
    pub(crate) fn is_privileged_name(name: &str) -> bool {
        Self::is_management_name(name) || Self::is_capability_name(name)
    }

    /// Whether this is none of the usual nodes, as `mlx5_perm_ctrl_local` is not.
    pub(crate) fn is_other_name(name: &str) -> bool {
        name != RDMA_CM && !Self::is_verbs_name(name) && !Self::is_management_name(name)
    }
}

fn is_numbered(name: &str, prefix: &str) -> bool {
    let digits = name.strip_prefix(prefix).unwrap_or_default();
    !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
}

/// The path, below `/sys`, of an attribute of one of a function's nodes.
pub(crate) fn node_attribute(function: &Function, node_name: &str, attribute: &str) -> String {
    let entry = Node::class_of(node_name).entry(function, node_name);
    [&entry, "/", attribute].concat()
}
