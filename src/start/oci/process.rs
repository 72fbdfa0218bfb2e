//! The `process` of an OCI config: its variables, and what it may do.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;

use super::json::{or_default, parse_object};
use crate::policy::UNLIMITED;
use crate::process::Rlimit;
use crate::variables::Variables;

pub(crate) const RLIMIT_MEMLOCK: &str = "RLIMIT_MEMLOCK";

/// `process.env` alone: all that a container without a request makes the hook read.
pub(crate) fn variables(config: &[u8]) -> Result<Variables> {
    #[derive(Deserialize)]
    struct Config {
        process: Option<Process>,
    }
    #[derive(Deserialize)]
    struct Process {
        env: Option<Vec<Option<String>>>,
    }
    let config: Config = parse_object(config)?;
    let mut variables = Variables::default();
    for assignment in config
        .process
        .and_then(|process| process.env)
        .unwrap_or_default()
    {
        variables.assign(assignment.unwrap_or_default().as_bytes());
    }
    Ok(variables)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Process {
    #[serde(deserialize_with = "or_default")]
    pub args: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    cwd: PathBuf,
    #[serde(deserialize_with = "or_default")]
    pub terminal: bool,
    #[serde(deserialize_with = "or_default")]
    user: Ids,
    #[serde(deserialize_with = "or_default")]
    capabilities: Capabilities,
    #[serde(deserialize_with = "or_default")]
    rlimits: Vec<RlimitEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Ids {
    #[serde(deserialize_with = "or_default")]
    pub uid: u32,
    #[serde(deserialize_with = "or_default")]
    pub gid: u32,
    #[serde(deserialize_with = "or_default")]
    pub additional_gids: Vec<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Capabilities {
    #[serde(deserialize_with = "or_default")]
    bounding: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    effective: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    ambient: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RlimitEntry {
    r#type: String,
    soft: Option<serde_json::Number>,
    hard: Option<serde_json::Number>,
}

impl Process {
    pub(crate) fn has_sys_admin(&self) -> bool {
        // Root gains its whole bounding set when it executes the container's program.
        includes(&self.capabilities.effective, "SYS_ADMIN")
            || (self.is_root() && includes(&self.capabilities.bounding, "SYS_ADMIN"))
    }

    /// `None` if the config does not settle it, because the program may gain or lose the capability
    /// at its `exec`.
    pub(crate) fn has_ipc_lock(&self) -> Option<bool> {
        let sets = &self.capabilities;
        if !includes(&sets.bounding, "IPC_LOCK") && !includes(&sets.ambient, "IPC_LOCK") {
            return Some(false);
        }
        (self.is_root() && includes(&sets.effective, "IPC_LOCK")).then_some(true)
    }

    pub(crate) fn memlock_limit(&self) -> Option<Rlimit> {
        let mut rlimits = self.rlimits.iter();
        let rlimit = rlimits.rfind(|rlimit| rlimit.r#type == RLIMIT_MEMLOCK)?;
        Some(Rlimit {
            soft: bytes_of(rlimit.soft.as_ref()),
            hard: bytes_of(rlimit.hard.as_ref()),
        })
    }

    /// `None` for root, and for a user whose program file modes may not stop.
    pub(crate) fn ordinary_user(&self) -> Option<&Ids> {
        let may_override = self.is_root() || includes(&self.capabilities.ambient, "DAC_OVERRIDE");
        (!may_override).then_some(&self.user)
    }

    /// Its working directory, unless the runtime can surely enter that once it has become the user.
    pub(crate) fn doubtful_workdir(&self) -> Option<&Path> {
        let is_open =
            self.cwd.parent().is_none() || includes(&self.capabilities.effective, "DAC_OVERRIDE");
        (!is_open).then_some(&self.cwd)
    }

    fn is_root(&self) -> bool {
        self.user.uid == 0
    }
}

/// A tool that holds numbers as floats writes "unlimited" just past the largest integer.
fn bytes_of(number: Option<&serde_json::Number>) -> u64 {
    number.map_or(0, |number| number.as_u64().unwrap_or(UNLIMITED))
}

/// `wanted` is a name without `CAP_`.
fn includes(capabilities: &[String], wanted: &str) -> bool {
    capabilities.iter().any(|name| {
        let name = name.to_ascii_uppercase();
        name == "ALL" || name.trim_start_matches("CAP_") == wanted
    })
}
