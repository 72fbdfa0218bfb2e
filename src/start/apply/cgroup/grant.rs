//! Opening the cgroups for the nodes: first all that can be checked, and then the change.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use nix::dir::{Dir, Type};
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;

use super::locate::{OwnCgroups, OwnScope};
use super::{locate, v1, v2};
use crate::host::DeviceNumber;
use crate::start::apply::rootfs::DIRECTORY;
use crate::start::apply::target::{Target, read_text};

const REMEDY: &str = "cannot let the container open its RDMA nodes (the precreate, runtime and \
                      cdi routes need no such change)";

pub(crate) struct DeviceCgroup {
    target: Rc<Target>,
    /// An error here matters only if something is to be granted.
    own: Result<OwnCgroups>,
}

/// All that can fail without changing anything has been done. The default grants nothing.
#[derive(Default)]
pub(crate) struct PreparedGrant<'a> {
    rules: Vec<v1::Rules<'a>>,
    swaps: Vec<v2::Swap<'a>>,
}

impl DeviceCgroup {
    /// Call this before entering the container.
    pub(crate) fn of(target: Rc<Target>, scope: &OwnScope) -> Self {
        let own = locate::own_cgroups(&target, scope);
        Self { target, own }
    }

    pub(crate) fn prepare(&self, numbers: &BTreeSet<DeviceNumber>) -> Result<PreparedGrant<'_>> {
        if numbers.is_empty() {
            return Ok(PreparedGrant::default());
        }
        match &self.own {
            Ok(own) => self.prepare_in(own, numbers).context(REMEDY),
            Err(error) => bail!("{REMEDY}: {error:#}"),
        }
    }

    fn prepare_in<'a>(
        &self,
        own: &'a OwnCgroups,
        numbers: &BTreeSet<DeviceNumber>,
    ) -> Result<PreparedGrant<'a>> {
        let rules = v1::prepare(&own.v1, numbers)?;
        let swaps = v2::prepare(&own.v2, numbers)?;
        let changed = rules
            .iter()
            .map(|rules| rules.cgroup)
            .chain(swaps.iter().map(|swap| swap.cgroup));
        for cgroup in changed {
            self.refuse_if_shared(&cgroup.directory)
                .with_context(|| format!("cgroup {}", cgroup.path))?;
        }
        Ok(PreparedGrant { rules, swaps })
    }

    fn refuse_if_shared(&self, cgroup: &OwnedFd) -> Result<()> {
        let pids = read_text(cgroup, "cgroup.procs").context("cannot read cgroup.procs")?;
        if let Some(pid) = pids.lines().find(|pid| self.target.is_stranger(pid)) {
            bail!(
                "process {pid} shares it and would get the devices too; give the container a \
                 cgroup of its own"
            );
        }
        for entry in Dir::openat(
            cgroup,
            ".",
            OFlag::O_RDONLY | OFlag::O_CLOEXEC,
            Mode::empty(),
        )? {
            let entry = entry?;
            let name = entry.file_name();
            if entry.file_type() == Some(Type::Directory) && name != c"." && name != c".." {
                self.refuse_if_shared(&openat(cgroup, name, DIRECTORY, Mode::empty())?)?;
            }
        }
        Ok(())
    }
}

impl PreparedGrant<'_> {
    pub(crate) fn commit(self) -> Result<()> {
        for rules in &self.rules {
            rules.write().context(REMEDY)?;
        }
        for swap in &self.swaps {
            swap.perform().context(REMEDY)?;
        }
        Ok(())
    }
}
