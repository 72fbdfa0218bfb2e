//! cgroup v2: every attached program must allow a device, so each that denies is swapped for one that does not.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result, bail};
use nix::errno::Errno;
use nix::sys::resource::{RLIM_INFINITY, Resource, setrlimit};

use super::{Cgroup, program};
use crate::model::DeviceNumber;
use crate::sys;

const ALLOW_MULTI: u32 = 2;

pub(super) struct Swap<'a> {
    pub(super) cgroup: &'a Cgroup,
    flags: u32,
    old: OwnedFd,
    new: OwnedFd,
}

pub(super) fn prepare<'a>(
    chain: &'a [Cgroup],
    numbers: &BTreeSet<DeviceNumber>,
) -> Result<Vec<Swap<'a>>> {
    let Some(leaf) = chain.last() else {
        return Ok(Vec::new());
    };
    let cannot_list =
        |cgroup: &Cgroup| format!("cannot list the device programs of cgroup {}", cgroup.path);
    let mut above = match sys::device_programs(leaf.directory.as_fd(), true) {
        // A kernel without device programs denies nothing here.
        Err(Errno::ENOSYS | Errno::EINVAL) => return Ok(Vec::new()),
        other => other.with_context(|| cannot_list(leaf))?.ids,
    };

    let mut swaps = Vec::new();
    for cgroup in chain {
        let attached = sys::device_programs(cgroup.directory.as_fd(), false)
            .with_context(|| cannot_list(cgroup))?;
        for id in attached.ids {
            // Once only: the same program can be attached further up as well.
            above
                .iter()
                .position(|&other| other == id)
                .map(|position| above.remove(position));
            let widened = widen(id, numbers)
                .with_context(|| format!("device program {id} of cgroup {}", cgroup.path))?;
            swaps.extend(widened.map(|(old, new)| Swap {
                cgroup,
                flags: attached.flags,
                old,
                new,
            }));
        }
    }
    for id in above {
        // A program that cannot be read or followed gets the benefit of the doubt: it is not ours to change.
        let instructions = sys::program_by_id(id)
            .and_then(|it| sys::instructions(it.as_fd()))
            .ok()
            .flatten()
            .unwrap_or_default();
        if let Some(number) = numbers
            .iter()
            .find(|&&number| program::allows(&instructions, number) == Some(false))
        {
            bail!(
                "device program {id} of a cgroup above {} denies device {number}; allow it there",
                leaf.path
            );
        }
    }
    Ok(swaps)
}

/// The program and its replacement, unless it allows every number already.
fn widen(id: u32, numbers: &BTreeSet<DeviceNumber>) -> Result<Option<(OwnedFd, OwnedFd)>> {
    let old = sys::program_by_id(id).context("cannot open it")?;
    let instructions = sys::instructions(old.as_fd())
        .context("cannot read it")?
        .context(
            "the kernel withholds its instructions (net.core.bpf_jit_harden, kernel.kptr_restrict)",
        )?;
    let denied: Vec<_> = numbers
        .iter()
        .copied()
        .filter(|&it| program::allows(&instructions, it) != Some(true))
        .collect();
    if denied.is_empty() {
        return Ok(None);
    }
    // Before Linux 5.11 a program counts against this limit. If it cannot be raised, the load may still fit.
    let _ = setrlimit(Resource::RLIMIT_MEMLOCK, RLIM_INFINITY, RLIM_INFINITY);
    let new = sys::load_device_program(&[program::allowing(&denied)?, instructions].concat())
        .context("cannot load its replacement")?;
    Ok(Some((old, new)))
}

impl Swap<'_> {
    /// Attach first, detach second: in between both programs apply, and there is never none. `BPF_F_REPLACE` would
    /// do it in one step, but only from Linux 5.6.
    pub(super) fn perform(&self) -> Result<()> {
        let (cgroup, path) = (self.cgroup.directory.as_fd(), &self.cgroup.path);
        sys::attach(cgroup, self.new.as_fd(), self.flags)
            .with_context(|| format!("cannot attach a device program to cgroup {path}"))?;
        // A cgroup that takes one program only has just had it replaced.
        if self.flags & ALLOW_MULTI == 0 {
            return Ok(());
        }
        // If this fails, both stay: together they allow no more than the old one did.
        sys::detach(cgroup, self.old.as_fd())
            .with_context(|| format!("cannot detach the old device program from cgroup {path}"))
    }
}
