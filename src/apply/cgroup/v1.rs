//! cgroup v1: a line in `devices.allow` for each node.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;

use super::Cgroup;
use crate::model::{DeviceNumber, DeviceRule};

pub(super) struct Rules<'a> {
    pub(super) cgroup: &'a Cgroup,
    numbers: Vec<DeviceNumber>,
}

/// Topmost first, since a cgroup can be given only what its parent has.
pub(super) fn prepare<'a>(
    chain: &'a [Cgroup],
    numbers: &BTreeSet<DeviceNumber>,
) -> Result<Vec<Rules<'a>>> {
    let mut rules = Vec::new();
    for cgroup in chain {
        let allowed: Vec<_> = super::read(&cgroup.directory, "devices.list")?
            .lines()
            .filter_map(parse_rule)
            .collect();
        let numbers: Vec<_> = numbers
            .iter()
            .copied()
            .filter(|&it| !DeviceRule::allow_read_write(&allowed, it))
            .collect();
        if !numbers.is_empty() {
            rules.push(Rules { cgroup, numbers });
        }
    }
    Ok(rules)
}

impl Rules<'_> {
    pub(super) fn write(&self) -> Result<()> {
        let path = &self.cgroup.path;
        let file = openat(
            &self.cgroup.directory,
            "devices.allow",
            OFlag::O_WRONLY | OFlag::O_CLOEXEC,
            Mode::empty(),
        )
        .with_context(|| format!("cannot open devices.allow of cgroup {path}"))?;
        self.numbers.iter().try_for_each(|number| {
            nix::unistd::write(&file, format!("c {number} rw").as_bytes()).map(drop).with_context(|| {
                format!("cannot allow device {number} in cgroup {path}; a cgroup above it must allow it first")
            })
        })
    }
}

/// `c 231:* rwm`
fn parse_rule(line: &str) -> Option<DeviceRule> {
    let ["a" | "c", number, access] = line.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let (major, minor) = number.split_once(':')?;
    Some(DeviceRule {
        allow: true,
        major: major.parse().ok(),
        minor: minor.parse().ok(),
        access: access.to_owned(),
    })
}
