//! Character devices in `/dev/infiniband`.

use std::fmt;
use std::str::FromStr;

use anyhow::Context;

pub const NODE_DIR: &str = "/dev/infiniband";
pub const RDMA_CM: &str = "rdma_cm";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DeviceNumber {
    pub major: u32,
    pub minor: u32,
}

impl DeviceNumber {
    pub fn from_raw(rdev: nix::libc::dev_t) -> Self {
        Self {
            major: nix::libc::major(rdev),
            minor: nix::libc::minor(rdev),
        }
    }
}

impl FromStr for DeviceNumber {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        text.split_once(':')
            .and_then(|(major, minor)| {
                Some(Self {
                    major: major.parse().ok()?,
                    minor: minor.parse().ok()?,
                })
            })
            .context("not a device number such as 231:192")
    }
}

impl fmt::Display for DeviceNumber {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.major, self.minor)
    }
}

/// What the host's `/dev/infiniband` holds under a node's name.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum NodeFile {
    #[default]
    Missing,
    NotADevice,
    Device {
        number: DeviceNumber,
        mode: u32,
    },
}

/// A sysfs entry with a device number, and the file that goes with it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    /// `uverbs3`, `umad3`, `issm3` or `rdma_cm`.
    pub name: String,
    /// The RDMA device that the entry says it belongs to.
    pub ibdev: String,
    /// The number that sysfs states.
    pub number: Option<DeviceNumber>,
    pub file: NodeFile,
    /// The port that a management node serves.
    pub port: Option<u32>,
}

impl Node {
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    pub fn path(&self) -> String {
        format!("{NODE_DIR}/{}", self.name)
    }

    /// The node's number, if sysfs and `/dev` agree on it.
    pub fn confirmed_number(&self) -> Option<DeviceNumber> {
        match self.file {
            NodeFile::Device { number, .. } => self.number.filter(|&stated| stated == number),
            NodeFile::Missing | NodeFile::NotADevice => None,
        }
    }

    pub fn is_verbs_name(name: &str) -> bool {
        is_numbered(name, "uverbs")
    }

    pub fn is_management_name(name: &str) -> bool {
        is_numbered(name, "umad") || is_numbered(name, "issm")
    }
}

fn is_numbered(name: &str, prefix: &str) -> bool {
    name.strip_prefix(prefix)
        .is_some_and(|digits| !digits.is_empty() && digits.bytes().all(|b| b.is_ascii_digit()))
}

/// Whether `name` is safe as one path component, and as part of one line in a file.
pub fn is_file_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..")
        && name.len() <= 255
        && !name.chars().any(|c| c == '/' || c.is_control())
}
