//! cgroup v2: every attached program must allow a device, so adding one grants nothing. Each that
//! denies is swapped for a copy with our rules in front.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result, bail};
use nix::errno::Errno;
use nix::sys::resource::{RLIM_INFINITY, Resource, setrlimit};

use super::locate::Cgroup;
use super::program;
use crate::host::DeviceNumber;
use crate::sys;
use crate::sys::Instruction;

/// The flag of a cgroup that takes several programs at once.
const ALLOW_MULTI: u32 = 2;

pub(crate) struct Swap<'a> {
    pub(crate) cgroup: &'a Cgroup,
    flags: u32,
    old: OwnedFd,
    new: OwnedFd,
}

pub(crate) fn prepare<'a>(
    cgroups: &'a [Cgroup],
    numbers: &BTreeSet<DeviceNumber>,
) -> Result<Vec<Swap<'a>>> {
    let Some(leaf) = cgroups.last() else {
        return Ok(Vec::new());
    };
    // This starts as every program that applies. The container's own are taken out below.
    let mut ancestor_programs = match sys::effective_device_programs(leaf.directory.as_fd()) {
        // A kernel without device programs denies nothing here.
        Err(Errno::ENOSYS | Errno::EINVAL) => return Ok(Vec::new()),
        other => other.with_context(|| cannot_list(leaf))?,
    };
    if ancestor_programs.is_empty() {
        return Ok(Vec::new());
    }

    let mut swaps = Vec::new();
    for cgroup in cgroups {
        let attached = sys::attached_device_programs(cgroup.directory.as_fd())
            .with_context(|| cannot_list(cgroup))?;
        for id in attached.ids {
            // Remove one occurrence only: an ancestor may have the same program attached.
            if let Some(position) = ancestor_programs.iter().position(|&other| other == id) {
                ancestor_programs.remove(position);
            }
            let widened = widen(id, numbers)
                .with_context(|| format!("device program {id} of cgroup {}", cgroup.path))?;
            if let Some((old, new)) = widened {
                swaps.push(Swap {
                    cgroup,
                    flags: attached.flags,
                    old,
                    new,
                });
            }
        }
    }
    for id in ancestor_programs {
        if let Some(number) = first_denied_by(id, numbers) {
            bail!(
                "device program {id} of a cgroup above {} denies device {number}; allow it there",
                leaf.path
            );
        }
    }
    Ok(swaps)
}

fn cannot_list(cgroup: &Cgroup) -> String {
    format!("cannot list the device programs of cgroup {}", cgroup.path)
}

/// A program that cannot be read or followed is taken to allow everything: it is not ours to change
/// anyway.
fn first_denied_by(id: u32, numbers: &BTreeSet<DeviceNumber>) -> Option<DeviceNumber> {
    let program = sys::program_by_id(id).ok()?;
    let instructions: Vec<Instruction> = sys::instructions(program.as_fd()).ok()??;
    let mut numbers = numbers.iter().copied();
    numbers.find(|&number| program::allows(&instructions, number) == Some(false))
}

/// The program and its replacement, unless it allows every number already. So a second run does not
/// make it grow.
fn widen(id: u32, numbers: &BTreeSet<DeviceNumber>) -> Result<Option<(OwnedFd, OwnedFd)>> {
    let old = sys::program_by_id(id).context("cannot open it")?;
    let instructions = sys::instructions(old.as_fd())
        .context("cannot read it")?
        .context(
            "the kernel withholds its instructions (net.core.bpf_jit_harden, kernel.kptr_restrict)",
        )?;
    let mut denied = Vec::from_iter(numbers.iter().copied());
    denied.retain(|&number| program::allows(&instructions, number) != Some(true));
    if denied.is_empty() {
        return Ok(None);
    }
    // Before Linux 5.11 a program counts against this limit. If it cannot be raised, the load may
    // still fit.
    let _ = setrlimit(Resource::RLIMIT_MEMLOCK, RLIM_INFINITY, RLIM_INFINITY);
    let replacement = [program::allowing(&denied)?, instructions].concat();
    let new = sys::load_device_program(&replacement).context("cannot load its replacement")?;
    Ok(Some((old, new)))
}

impl Swap<'_> {
    /// Attaches first and detaches second, so that the container is never without a filter.
    /// `BPF_F_REPLACE` would do it in one step, but only from Linux 5.6.
    pub(crate) fn perform(&self) -> Result<()> {
        let Cgroup { directory, path } = self.cgroup;
        sys::attach(directory.as_fd(), self.new.as_fd(), self.flags)
            .with_context(|| format!("cannot attach a device program to cgroup {path}"))?;
        // A cgroup that takes one program only has just had it replaced.
        if self.flags & ALLOW_MULTI == 0 {
            return Ok(());
        }
        // If this fails, both stay: together they allow no more than the old one did.
        sys::detach(directory.as_fd(), self.old.as_fd())
            .with_context(|| format!("cannot detach the old device program from cgroup {path}"))
    }
}
