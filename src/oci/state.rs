//! The state that an OCI runtime writes to a hook's stdin.

use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use oci_spec::runtime::ContainerState;

use crate::limits;

pub const STAGES: &str = "run rdma-hook as a prestart or createRuntime hook";

pub struct State {
    pub id: String,
    /// An absolute path.
    pub bundle: PathBuf,
    pid: Option<i32>,
    status: ContainerState,
}

impl State {
    pub fn read(source: impl Read) -> Result<Self> {
        let bytes = limits::read(source, limits::OCI_STATE, "the container's state on stdin")?;
        ensure!(
            !bytes.trim_ascii().is_empty(),
            "no container state on stdin; {STAGES}, or see `rdma-hook --help`"
        );
        let state: oci_spec::runtime::State = super::json::parse_object(&bytes)
            .with_context(|| format!("stdin holds no OCI container state ({STAGES})"))?;
        // crun before 1.27 can leave the bundle out, but runs hooks in it.
        let bundle = std::path::absolute(PathBuf::from(".").join(state.bundle()))
            .context("cannot find the bundle")?;
        Ok(Self {
            id: state.id().clone(),
            bundle,
            pid: *state.pid(),
            status: *state.status(),
        })
    }

    /// The container's first process, if this is a stage at which mounts can still be made for it.
    pub fn pid(&self) -> Result<i32> {
        let pid = self
            .pid
            .with_context(|| format!("the state has no pid; {STAGES}"))?;
        // runc says `creating` at the stages that work, and crun `created`.
        let is_early = matches!(
            self.status,
            ContainerState::Creating | ContainerState::Created
        );
        ensure!(
            is_early,
            "the container is {}, too late to give it devices; {STAGES}",
            self.status
        );
        ensure!(
            pid > 1,
            "the state's pid is {pid}, as inside the container's own namespaces; {STAGES}"
        );
        Ok(pid)
    }
}
