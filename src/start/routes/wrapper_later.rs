//! The wrapper's part in `exec` and `update`. An engine makes those calls from its own record of the
//! container, so they would lose what the hook has given it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::policy::Policy;
use crate::start::oci::{Config, LaterCall, RuncArguments, later_calls};
use crate::start::request::raised_memlock;
use crate::{input_limits, output, process};

/// It changes nothing for a container that the hook has not edited.
pub(super) fn keep_edits(
    call: &LaterCall,
    arguments: &RuncArguments,
    policy: &Policy,
) -> Result<()> {
    let Some(path) = config_of(call, arguments) else {
        return Ok(());
    };
    let bytes = input_limits::read_file(&path, input_limits::OCI_CONFIG)?;
    let Some(config) = Config::parse(&bytes)
        .ok()
        .filter(|it| it.hooks.has_finish())
    else {
        return Ok(());
    };
    let container = config.container(process::is_real_root());
    match call {
        LaterCall::Exec { process, .. } => {
            // precreate writes the policy's limit into the config. CDI's hook sets it on the process.
            let of_cdi = policy
                .memlock
                .filter(|_| container.uses_cdi && container.passed.has_verbs_node());
            let wanted = container.memlock.map(|it| it.soft).or(of_cdi);
            rewrite(process, |old| {
                later_calls::edited_process(old, &bytes, |own| raised_memlock(own, wanted?))
            })
        }
        LaterCall::Update { resources } => {
            let listed = container.passed.named.values().flatten().copied();
            // A rootless runtime has no device rules.
            let numbers = listed
                .chain(config.hooks.added_rules())
                .filter(|_| process::is_real_root());
            rewrite(resources, |old| later_calls::edited_resources(old, numbers))
        }
    }
}

/// crun keeps a copy among its states. containerd and podman put an `exec`'s pid file in or below the bundle.
fn config_of(call: &LaterCall, arguments: &RuncArguments) -> Option<PathBuf> {
    let id = arguments.id.as_deref()?;
    let mut directories = vec![
        arguments
            .root
            .clone()
            .unwrap_or_else(cruns_usual_root)
            .join(id),
    ];
    if let LaterCall::Exec {
        pid_file: Some(pid_file),
        ..
    } = call
    {
        directories.extend(pid_file.ancestors().skip(1).take(2).map(Path::to_owned));
    }
    // Another engine may keep the pid file where anyone can put a config.
    directories.retain(|directory| directory.iter().any(|name| name == id));
    directories
        .into_iter()
        .map(|it| it.join("config.json"))
        .find(|it| it.is_file())
}

fn cruns_usual_root() -> PathBuf {
    let directory = process::variable("XDG_RUNTIME_DIR").filter(|it| !it.is_empty());
    directory
        .map_or_else(|| "/run".into(), PathBuf::from)
        .join("crun")
}

fn rewrite(path: &Path, edit: impl FnOnce(&[u8]) -> Result<Vec<u8>>) -> Result<()> {
    let old = input_limits::read_file(path, input_limits::OCI_CONFIG)?;
    let new = edit(&old).with_context(|| format!("{} is not valid", path.display()))?;
    output::replace(path, &new, None)
}
