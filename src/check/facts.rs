//! All that the judge is told of a job. Each caller fills in what it can see.

use std::os::fd::BorrowedFd;

use serde::{Deserialize, Serialize};

use super::gpudirect::GpuDirect;
use crate::host::Device;
use crate::process::Rlimit;
use crate::variables::Variables;

#[derive(Clone)]
pub(crate) struct Facts<'a> {
    pub devices: &'a [&'a Device],
    pub named: Named<'a>,
    /// Those of them whose node the job's user cannot open.
    pub closed_devices: Vec<&'a Device>,
    pub variables: &'a Variables,
    pub launcher: Launcher,
    pub witness: Witness<'a>,
    /// How much memory the job can lock, or else why that is not known.
    pub memlock: Result<Rlimit, &'a str>,
    /// Without it, a missing GID may still come with an interface.
    pub is_connected: bool,
    /// `None` without the word `gpudirect`, a GPU or a device.
    pub gpu_direct: Option<&'a GpuDirect>,
}

/// Which of its devices the job has said must work.
#[derive(Clone, Copy)]
pub(crate) enum Named<'a> {
    Nothing,
    /// Nothing, and it has other pods' devices beside its own.
    NothingAmongOthers,
    /// It has asked for these, and its libraries may yet leave some out.
    ByRequest(&'a [&'a Device]),
    Outright(&'a [&'a Device]),
}

impl<'a> Named<'a> {
    /// `own` are those of a container's devices that are known to be its own.
    pub(crate) fn of_start(own: &'a [&'a Device]) -> Self {
        match own {
            [] => Self::NothingAmongOthers,
            _ => Self::ByRequest(own),
        }
    }
}

/// What can tell of the job's libraries.
#[derive(Clone, Copy)]
pub(crate) enum Witness<'a> {
    /// The libraries themselves. This is the job's root directory, and this process's too.
    Probe(BorrowedFd<'a>),
    /// Their files, since their code may not run.
    Files {
        root: BorrowedFd<'a>,
        /// Without it, a file that is missing may still come with a mount.
        has_all_mounts: bool,
        why_no_probe: &'a str,
    },
    None,
}

impl<'a> Witness<'a> {
    /// Why a file that is there, or is not, may yet change.
    pub(super) fn doubt_about_files(self) -> Option<&'a str> {
        match self {
            Self::Files {
                has_all_mounts: false,
                why_no_probe,
                ..
            } => Some(why_no_probe),
            _ => None,
        }
    }

    /// The error says why no code of the job's may run.
    pub(super) fn root_for_probe(self) -> Result<BorrowedFd<'a>, &'a str> {
        match self {
            Self::Probe(root) => Ok(root),
            Self::Files { why_no_probe, .. } => Err(why_no_probe),
            Self::None => Err("that takes a real container"),
        }
    }

    /// `None` while a file that is there, or is not, may yet change.
    pub(super) fn final_root(self) -> Option<BorrowedFd<'a>> {
        self.root().filter(|_| self.doubt_about_files().is_none())
    }

    pub(super) fn root(self) -> Option<BorrowedFd<'a>> {
        match self {
            Self::Probe(root) | Self::Files { root, .. } => Some(root),
            Self::None => None,
        }
    }
}

/// What has started the job, and so decides which remedy fits.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) enum Launcher {
    /// Also through enroot or Apptainer, which hand the shell's limits on.
    Shell,
    Slurm,
    /// podman or Docker.
    Engine,
    RootlessEngine,
    Kubernetes,
}
