//! cgroup v1: a line in `devices.allow` for each node.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;

use super::locate::Cgroup;
use crate::host::DeviceNumber;
use crate::start::apply::target::read_text;
use crate::start::request::DeviceRule;

pub(crate) struct Rules<'a> {
    pub(crate) cgroup: &'a Cgroup,
    numbers: Vec<DeviceNumber>,
}

/// The topmost cgroup must come first, since a cgroup can be given only what its parent has.
pub(crate) fn prepare<'a>(
    cgroups: &'a [Cgroup],
    numbers: &BTreeSet<DeviceNumber>,
) -> Result<Vec<Rules<'a>>> {
    let mut rules = Vec::new();
    for cgroup in cgroups {
        let list =
            read_text(&cgroup.directory, "devices.list").context("cannot read devices.list")?;
        let allowed: Vec<_> = list.lines().filter_map(parse_rule).collect();
        let mut numbers = Vec::from_iter(numbers.iter().copied());
        numbers.retain(|&number| !DeviceRule::allow_read_write(&allowed, number));
        if !numbers.is_empty() {
            rules.push(Rules { cgroup, numbers });
        }
    }
    Ok(rules)
}

impl Rules<'_> {
    pub(crate) fn write(&self) -> Result<()> {
        let Cgroup { directory, path } = self.cgroup;
        let flags = OFlag::O_WRONLY | OFlag::O_CLOEXEC;
        let file = openat(directory, "devices.allow", flags, Mode::empty())
            .with_context(|| format!("cannot open devices.allow of cgroup {path}"))?;
        for number in &self.numbers {
            nix::unistd::write(&file, format!("c {number} rw").as_bytes()).with_context(|| {
                format!(
                    "cannot allow device {number} in cgroup {path}; a cgroup above it must allow \
                     it first"
                )
            })?;
        }
        Ok(())
    }
}

/// Takes a line such as `c 231:* rwm`.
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
