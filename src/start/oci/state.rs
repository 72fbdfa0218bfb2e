//! The state that an OCI runtime writes to a hook's stdin.

use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::json::{or_default, parse_object};
use crate::input_limits;

pub(crate) const STAGES: &str = "run rdma-hook as a prestart or createRuntime hook";

/// oci-spec's type refuses states that runtimes send, such as Kata's with its empty status.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct State {
    #[serde(deserialize_with = "or_default")]
    pub id: String,
    /// An absolute path.
    #[serde(deserialize_with = "or_default")]
    pub bundle: PathBuf,
    pid: Option<i32>,
    /// Only crun sends this.
    root: Option<IgnoredAny>,
    #[serde(deserialize_with = "or_default")]
    status: String,
}

impl State {
    pub(crate) fn read(source: impl Read) -> Result<Self> {
        let bytes = input_limits::read(
            source,
            input_limits::OCI_STATE,
            "the container's state on stdin",
        )?;
        ensure!(
            !bytes.trim_ascii().is_empty(),
            "no container state on stdin; {STAGES}, or see `rdma-hook --help`"
        );
        let mut state: Self = parse_object(&bytes)
            .with_context(|| format!("stdin holds no OCI container state ({STAGES})"))?;
        // crun before 1.27 can leave the bundle out, but runs hooks in it.
        state.bundle = std::path::absolute(PathBuf::from(".").join(&state.bundle))
            .context("cannot find the bundle")?;
        Ok(state)
    }

    pub(crate) fn is_from_crun(&self) -> bool {
        self.root.is_some()
    }

    /// The container's first process, if this is a stage at which mounts can still be made for it.
    pub(crate) fn pid(&self) -> Result<i32> {
        let pid = self
            .pid
            .with_context(|| format!("the state has no pid; {STAGES}"))?;
        self.ensure_early()?;
        ensure!(
            pid > 1,
            "the state's pid is {pid}, as inside the container's own namespaces; {STAGES}"
        );
        Ok(pid)
    }

    /// runc says `creating` at the stages that work, and crun `created`. Without a status, the
    /// checks of the process itself decide.
    pub(crate) fn ensure_early(&self) -> Result<()> {
        ensure!(
            matches!(self.status.as_str(), "creating" | "created" | ""),
            "the container is {}, too late to give it devices; {STAGES}",
            self.status
        );
        Ok(())
    }
}
