//! Docker and containerd have no hook directory, so `install` names the wrapper in their own
//! configuration.

mod containerd;
mod docker;
mod edits;
mod json_text;
mod launcher;
pub(crate) mod nvidia;
mod setup;
mod toml_text;

use std::path::{Path, PathBuf};

use anyhow::Result;

use edits::{Change, Record, Texts};
pub(crate) use setup::Setup;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Daemon {
    Docker,
    Containerd,
}

/// What an install is to write, and what else to tell.
#[derive(Default)]
struct Plan {
    /// The script that the configuration is to name, if it takes one.
    launcher: Option<Change>,
    /// One file, with its new text. `None` if the files are right as they are.
    edit: Option<(PathBuf, String)>,
    remarks: Vec<String>,
}

/// What a daemon's configuration says of the wrapper, as the daemon will read it.
#[derive(Default)]
pub(crate) struct Setting {
    /// The program that it runs, if that is the wrapper.
    pub wrapper: Option<String>,
    /// NVIDIA's runtime, if that is the default.
    pub nvidia: Option<String>,
    /// Why a setting of ours does not do what its writer meant.
    pub fault: Option<String>,
}

impl Daemon {
    pub(crate) const ALL: [Self; 2] = [Self::Docker, Self::Containerd];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Containerd => "containerd",
        }
    }

    pub(crate) fn usual_config(self) -> &'static Path {
        Path::new(match self {
            Self::Docker => "/etc/docker/daemon.json",
            Self::Containerd => "/etc/containerd/config.toml",
        })
    }

    pub(crate) fn setting(self, config: &Path) -> Result<Setting> {
        // Only root can read the record.
        let record = Record::beside(config).unwrap_or_default();
        match self {
            Self::Docker => docker::setting(config, &record),
            Self::Containerd => containerd::setting(config, &record),
        }
    }

    fn undo(self, config: &Path, record: &Record) -> Result<Texts> {
        match self {
            Self::Docker => docker::undo(config, record),
            Self::Containerd => containerd::undo(config, record),
        }
    }

    /// A restart of Docker would stop every container. One of containerd stops none.
    fn how_to_apply(self) -> &'static str {
        match self {
            Self::Docker => "systemctl reload docker",
            Self::Containerd => "systemctl restart containerd",
        }
    }
}
