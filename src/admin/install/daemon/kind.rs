//! The two daemons, and what differs between them.

use std::path::Path;

use anyhow::Result;

use super::edits::{FileTexts, Record};
use super::outcome::WrapperStatus;
use super::{containerd, docker};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Daemon {
    Docker,
    Containerd,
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

    pub(crate) fn status(self, config: &Path) -> Result<WrapperStatus> {
        // Only root can read the record.
        let record = Record::beside(config).unwrap_or_default();
        match self {
            Self::Docker => docker::status(config, &record),
            Self::Containerd => containerd::status(config, &record),
        }
    }

    pub(super) fn undo(self, config: &Path, record: &Record) -> Result<FileTexts> {
        match self {
            Self::Docker => docker::undo(config, record),
            Self::Containerd => containerd::undo(config, record),
        }
    }

    /// A restart of Docker would stop every container. One of containerd stops none.
    pub(super) fn how_to_apply(self) -> &'static str {
        match self {
            Self::Docker => "systemctl reload docker",
            Self::Containerd => "systemctl restart containerd",
        }
    }
}
