//! The hooks of an OCI config, and which of them are calls of this program.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use nix::sys::stat::stat;
use serde::Deserialize;

use super::json::or_default;
use crate::check::step::STEP_PROGRAM;
use crate::container_path::is_same_file;
use crate::host::DeviceNumber;

/// Lists the nodes and rules that were added. It is kept as the `env` of the `finish` hook, which
/// needs one anyway: without it, a hook inherits its environment.
pub(crate) const ADDED: &str = "RDMA_HOOK_ADDED=";
/// The NRI plugin listens on this, beside its copy of the hook.
pub(crate) const PLUGINS_SOCKET: &str = "findings.sock";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Hooks {
    #[serde(deserialize_with = "or_default")]
    prestart: Vec<Hook>,
    #[serde(deserialize_with = "or_default")]
    create_runtime: Vec<Hook>,
    #[serde(deserialize_with = "or_default")]
    start_container: Vec<Hook>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Hook {
    path: String,
    #[serde(deserialize_with = "or_default")]
    args: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    env: Vec<String>,
}

impl Hooks {
    /// The arguments of each call of this program, without its name, in the order in which they run.
    pub(crate) fn own_calls(&self) -> impl Iterator<Item = &[String]> {
        self.own()
            .map(|hook| hook.args.get(1..).unwrap_or_default())
    }

    pub(super) fn has_one_from_cdi_spec(&self) -> bool {
        self.own().any(Hook::is_from_cdi_spec)
    }

    /// Whether precreate, the wrapper or our CDI spec has put RDMA nodes into the config.
    pub(crate) fn has_finish(&self) -> bool {
        self.own().any(|hook| hook.has_argument("finish"))
    }

    /// The numbers for which precreate has added a rule.
    pub(crate) fn added_rules(&self) -> impl Iterator<Item = DeviceNumber> {
        let records = self
            .own()
            .filter_map(|hook| hook.env.first()?.strip_prefix(ADDED));
        records
            .flat_map(|it| it.split(','))
            .filter_map(|it| it.parse().ok())
    }

    pub(super) fn has_step(&self) -> bool {
        self.start_container
            .iter()
            .any(|hook| hook.path == STEP_PROGRAM)
    }

    pub(super) fn has_nvidias(&self) -> bool {
        self.before_start()
            .any(|hook| hook.path.contains("nvidia-container"))
    }

    pub(super) fn plugins_socket(&self) -> Option<PathBuf> {
        let from_plugin = self.own().find(|hook| hook.has_argument("--no-grant"))?;
        Some(Path::new(&from_plugin.path).with_file_name(PLUGINS_SOCKET))
    }

    /// Those that precreate has added, and those that our CDI spec offers.
    pub(super) fn nodes_that_may_be_ours(&self) -> HashSet<&str> {
        let mut names = HashSet::new();
        for hook in &self.create_runtime {
            if let Some(added) = hook.env.first().and_then(|it| it.strip_prefix(ADDED)) {
                names.extend(added.split(','));
            } else if hook.is_ours() && hook.is_from_cdi_spec() {
                names.extend(hook.args.iter().filter_map(|pin| pin.split('=').next()));
            }
        }
        names
    }

    fn own(&self) -> impl Iterator<Item = &Hook> {
        self.before_start().filter(|hook| hook.is_ours())
    }

    fn before_start(&self) -> impl Iterator<Item = &Hook> {
        self.prestart.iter().chain(&self.create_runtime)
    }
}

impl Hook {
    fn is_ours(&self) -> bool {
        let mut names = std::iter::once(&self.path).chain(self.args.first());
        let is_this_program = || {
            let (theirs, own) = (stat(self.path.as_str()).ok()?, stat("/proc/self/exe").ok()?);
            Some(is_same_file(&theirs, &own))
        };
        names.any(|name| Path::new(name).ends_with("rdma-hook")) || is_this_program() == Some(true)
    }

    fn is_from_cdi_spec(&self) -> bool {
        self.has_argument("finish") && !self.has_argument("--only")
    }

    fn has_argument(&self, word: &str) -> bool {
        self.args.iter().any(|arg| arg == word)
    }
}
