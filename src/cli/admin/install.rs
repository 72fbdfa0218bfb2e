//! The arguments of `install` and `uninstall`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

#[derive(Args)]
pub(crate) struct InstallArgs {
    #[command(flatten)]
    pub place: Place,
    /// For podman: the stage to run at [default: precreate]. CRI-O knows only prestart
    #[arg(long, value_enum)]
    pub stage: Option<Stage>,
    /// For enroot: only bring an installed hook up to date; install none
    #[arg(long)]
    pub refresh: bool,
    /// For Docker: make the runtime rdma the default
    #[arg(long)]
    pub default: bool,
}

impl InstallArgs {
    pub(super) fn conflict(&self, has_config: bool) -> Option<&'static str> {
        let engine = self.place.engine;
        if self.stage.is_some() && engine != Engine::Podman {
            Some("--stage is for podman")
        } else if self.refresh && engine != Engine::Enroot {
            Some("--refresh is for enroot, which has a copy of the binary")
        } else if self.default && engine != Engine::Docker {
            Some("--default is for docker")
        } else if has_config && engine == Engine::Enroot {
            Some("enroot passes its hooks no --config; use /etc/rdma-hook/config.toml")
        } else {
            self.place.conflict()
        }
    }
}

#[derive(Args)]
pub(crate) struct Place {
    /// The container engine
    #[arg(value_enum)]
    pub engine: Engine,
    /// For this user alone, without root
    #[arg(long)]
    pub user: bool,
    /// Use this hooks.d instead of the engine's usual one
    #[arg(long, value_name = "DIR", conflicts_with = "user")]
    pub hooks_dir: Option<PathBuf>,
    /// For Docker and containerd: edit this file instead of the engine's usual one
    #[arg(long, value_name = "FILE")]
    pub engine_config: Option<PathBuf>,
    /// For Docker and containerd: show the change, and make none
    #[arg(long)]
    pub dry_run: bool,
}

impl Place {
    pub(super) fn conflict(&self) -> Option<&'static str> {
        let is_daemon = matches!(self.engine, Engine::Docker | Engine::Containerd);
        if is_daemon && (self.user || self.hooks_dir.is_some()) {
            Some("--user and --hooks-dir are for enroot and podman; use --engine-config FILE")
        } else if !is_daemon && (self.dry_run || self.engine_config.is_some()) {
            Some("--dry-run and --engine-config are for docker and containerd")
        } else {
            None
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Engine {
    Enroot,
    Podman,
    Docker,
    Containerd,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Stage {
    Precreate,
    Prestart,
}
