//! Letting a container open its nodes. A bind mount alone gives EPERM.

mod locate;
mod program;
mod v1;
mod v2;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::read_to_string;
use std::os::fd::OwnedFd;

use anyhow::{Context, Result, bail};
use nix::dir::{Dir, Type};
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;

use super::Target;
use crate::model::DeviceNumber;
pub use locate::OwnScope;

const REMEDY: &str = "cannot let the container open its RDMA nodes (the precreate, runtime and cdi routes need no such change)";

/// The cgroups of one hierarchy that are the container's own, from the topmost down to its process's.
type Chain = Vec<Cgroup>;

struct Cgroup {
    directory: OwnedFd,
    /// Within its hierarchy.
    path: String,
}

/// The kernel enforces both hierarchies, so on a hybrid host either can deny.
pub struct DeviceCgroup<'a> {
    target: &'a Target,
    /// An error here matters only if something is to be granted.
    chains: Result<(Chain, Chain)>,
}

/// All that can fail without changing anything has been done.
#[derive(Default)]
pub struct PreparedGrant<'a> {
    rules: Vec<v1::Rules<'a>>,
    swaps: Vec<v2::Swap<'a>>,
}

impl<'a> DeviceCgroup<'a> {
    /// Call this before entering the container.
    pub fn of(target: &'a Target, scope: &OwnScope) -> Self {
        Self {
            target,
            chains: locate::chains(target, scope),
        }
    }

    pub fn prepare(&self, numbers: &BTreeSet<DeviceNumber>) -> Result<PreparedGrant<'_>> {
        if numbers.is_empty() {
            return Ok(PreparedGrant::default());
        }
        let prepare = || {
            let (legacy, unified) = self
                .chains
                .as_ref()
                .map_err(|error| anyhow::anyhow!("{error:#}"))?;
            let grant = PreparedGrant {
                rules: v1::prepare(legacy, numbers)?,
                swaps: v2::prepare(unified, numbers)?,
            };
            let changed = grant
                .rules
                .iter()
                .map(|rules| rules.cgroup)
                .chain(grant.swaps.iter().map(|swap| swap.cgroup));
            for cgroup in changed {
                self.refuse_if_shared(&cgroup.directory)
                    .with_context(|| format!("cgroup {}", cgroup.path))?;
            }
            Ok::<_, anyhow::Error>(grant)
        };
        prepare().context(REMEDY)
    }

    fn refuse_if_shared(&self, cgroup: &OwnedFd) -> Result<()> {
        if let Some(pid) = read(cgroup, "cgroup.procs")?
            .lines()
            .find(|pid| self.target.is_stranger(pid))
        {
            bail!(
                "process {pid} shares it and would get the devices too; give the container a cgroup of its own"
            );
        }
        for entry in Dir::openat(
            cgroup,
            ".",
            OFlag::O_RDONLY | OFlag::O_CLOEXEC,
            Mode::empty(),
        )? {
            let entry = entry?;
            if entry.file_type() == Some(Type::Directory)
                && ![c".", c".."].contains(&entry.file_name())
            {
                self.refuse_if_shared(&openat(
                    cgroup,
                    entry.file_name(),
                    super::rootfs::DIRECTORY,
                    Mode::empty(),
                )?)?;
            }
        }
        Ok(())
    }
}

impl PreparedGrant<'_> {
    pub fn commit(self) -> Result<()> {
        self.rules
            .iter()
            .try_for_each(v1::Rules::write)
            .context(REMEDY)?;
        self.swaps
            .iter()
            .try_for_each(v2::Swap::perform)
            .context(REMEDY)
    }
}

fn read(cgroup: &OwnedFd, name: &str) -> Result<String> {
    let file = openat(
        cgroup,
        name,
        OFlag::O_RDONLY | OFlag::O_CLOEXEC,
        Mode::empty(),
    );
    file.map_err(Into::into)
        .and_then(|file| read_to_string(File::from(file)))
        .with_context(|| format!("cannot read {name}"))
}
