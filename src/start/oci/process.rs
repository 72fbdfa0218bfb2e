//! The `process` of an OCI config: its variables, and what it may do.

use anyhow::Result;
use serde::Deserialize;

use super::json::{or_default, parse_object};
use crate::policy::UNLIMITED;
use crate::start::request::{Memlock, Rlimit, User, Variables};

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
    user: Ids,
    #[serde(deserialize_with = "or_default")]
    capabilities: Capabilities,
    #[serde(deserialize_with = "or_default")]
    rlimits: Vec<RlimitEntry>,
    #[serde(deserialize_with = "or_default")]
    no_new_privileges: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Ids {
    uid: Option<u32>,
    gid: Option<u32>,
    #[serde(deserialize_with = "or_default")]
    additional_gids: Vec<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Capabilities {
    #[serde(deserialize_with = "or_default")]
    bounding: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    effective: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    permitted: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    inheritable: Vec<String>,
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

    /// Only a capability in the host's user namespace lifts the limit.
    pub(crate) fn memlock(&self, is_in_hosts_user_namespace: bool) -> Memlock {
        if is_in_hosts_user_namespace && self.keeps_after_exec("IPC_LOCK") {
            return Memlock::Bytes(u64::MAX);
        }
        match self.memlock_limit() {
            Some(limit) => Memlock::Bytes(limit.soft),
            None => Memlock::Inherited,
        }
    }

    pub(crate) fn memlock_limit(&self) -> Option<Rlimit> {
        let mut rlimits = self.rlimits.iter();
        let rlimit = rlimits.rfind(|rlimit| rlimit.r#type == RLIMIT_MEMLOCK)?;
        Some(Rlimit {
            soft: bytes_of(rlimit.soft.as_ref()),
            hard: bytes_of(rlimit.hard.as_ref()),
        })
    }

    /// A user other than root keeps only its ambient capabilities.
    fn keeps_after_exec(&self, capability: &str) -> bool {
        let sets = &self.capabilities;
        let root_gains_it = includes(&sets.bounding, capability)
            && (!self.no_new_privileges || includes(&sets.permitted, capability));
        // The kernel refuses to make one ambient that is not also permitted and inheritable.
        let is_ambient = [&sets.ambient, &sets.permitted, &sets.inheritable]
            .iter()
            .all(|set| includes(set, capability));
        is_ambient || (self.is_root() && root_gains_it)
    }

    /// `None` if file modes do not stop it.
    pub(crate) fn user(&self) -> Option<User> {
        let uid = self
            .user
            .uid
            .filter(|_| !self.is_root() && !self.keeps_after_exec("DAC_OVERRIDE"))?;
        let groups = [
            &[self.user.gid.unwrap_or(0)],
            &self.user.additional_gids[..],
        ]
        .concat();
        Some(User { uid, groups })
    }

    fn is_root(&self) -> bool {
        self.user.uid.unwrap_or(0) == 0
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
