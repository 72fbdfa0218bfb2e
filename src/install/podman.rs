//! podman: a file in a `hooks.d`, and a line of configuration that makes podman look there.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use toml::de::{DeTable, DeValue};

use super::slot::Slot;
use super::{files_in, read_small};

const FILE_NAME: &str = "rdma-hook.json";
const PRESTART: &str = include_str!("../../hooks/rdma-hook.json");
const PRECREATE: &str = include_str!("../../hooks/rdma-hook-precreate.json");
const DEFAULT_DIRECTORIES: [&str; 2] = [
    "/usr/share/containers/oci/hooks.d",
    "/etc/containers/oci/hooks.d",
];
const SHARED_DIRECTORY: &str = "oci/hooks.d";
/// `podman build` and CRI-O read the usual directories too, and fail on a stage that they do not know.
const PRECREATE_DIRECTORY: &str = "oci/rdma-hook.d";
const DROP_IN: &str = "containers.conf.d/99-rdma-hook.conf";
const DROP_IN_HEADER: &str = "# Written by `rdma-hook install podman`, and removed by `rdma-hook uninstall podman`.\n\
# It overrides any earlier hooks_dir: after changing that, run the install again.\n";

/// The hook's file for one stage, calling `program`.
pub fn hook_file(precreate: bool, program: &str, config: Option<&str>) -> Result<Value> {
    let mut file: Value = serde_json::from_str(if precreate { PRECREATE } else { PRESTART })?;
    *file
        .pointer_mut("/hook/path")
        .context("the hook file has no path")? = json!(program);
    if let Some(config) = config {
        let args = file
            .pointer_mut("/hook/args")
            .and_then(Value::as_array_mut)
            .context("the hook file has no args")?;
        args.extend([json!("--config"), json!(config)]);
    }
    Ok(file)
}

pub fn install_in(directory: &Path, hook_file: &Value) -> Result<String> {
    ensure!(
        !is_shared_directory(directory)
            || hook_file
                .pointer("/stages/0")
                .is_some_and(|stage| stage != "precreate"),
        "`podman build` and CRI-O fail on a precreate hook in {}; leave out --hooks-dir, or use --stage prestart",
        directory.display()
    );
    hook_slot(directory).fill(
        (serde_json::to_string_pretty(hook_file)? + "\n").as_bytes(),
        0o644,
    )
}

pub fn is_shared_directory(directory: &Path) -> bool {
    DEFAULT_DIRECTORIES
        .iter()
        .any(|shared| directory == Path::new(shared))
}

pub fn uninstall_from(directory: &Path) -> Result<String> {
    hook_slot(directory).clear()
}

pub fn install(user: bool, precreate: bool, hook_file: &Value) -> Result<String> {
    let base = config_directory(user)?;
    let [wanted, other] = if precreate {
        [PRECREATE_DIRECTORY, SHARED_DIRECTORY]
    } else {
        [SHARED_DIRECTORY, PRECREATE_DIRECTORY]
    };
    let wanted = base.join(wanted);
    // Unless `hooks_dir` is set, podman runs no hook for a rootless user, and newer versions do not look in /etc.
    let configured = hooks_dirs(user, Some(&base.join(DROP_IN)));
    let is_listed = configured
        .as_ref()
        .is_some_and(|directories| directories.contains(&wanted));
    let mut directories =
        configured.unwrap_or_else(|| DEFAULT_DIRECTORIES.map(PathBuf::from).into());
    directories.retain(|directory| *directory != wanted);
    directories.push(wanted.clone());
    let drop_in = format!(
        "{DROP_IN_HEADER}[engine]\nhooks_dir = {}\n",
        serde_json::to_string(&directories)?
    );

    let was_installed = hook_slot(&wanted).holds_ours();
    let installed = install_in(&wanted, hook_file)?;
    let configured = if is_listed {
        drop_in_slot(&base).clear()
    } else {
        drop_in_slot(&base).fill(drop_in.as_bytes(), 0o644)
    };
    let configured =
        configured.inspect_err(|_| drop((!was_installed).then(|| uninstall_from(&wanted))))?;
    Ok(installed + &configured + &uninstall_from(&base.join(other))?)
}

pub fn uninstall(user: bool) -> Result<String> {
    let base = config_directory(user)?;
    Ok(uninstall_from(&base.join(PRECREATE_DIRECTORY))?
        + &uninstall_from(&base.join(SHARED_DIRECTORY))?
        + &drop_in_slot(&base).clear()?)
}

/// Where podman, for this user, and CRI-O look.
pub fn directories_in_use() -> Vec<PathBuf> {
    let mut directories = Vec::from(DEFAULT_DIRECTORIES.map(PathBuf::from));
    directories.extend(hooks_dirs(true, None).unwrap_or_default());
    directories
}

pub fn cgroup_manager() -> Option<String> {
    engine_setting(true, None, "cgroup_manager", |value| {
        value.as_str().map(str::to_owned)
    })
}

/// Empty if the file is for another hook.
pub fn stages_of_our_hook(content: &[u8]) -> Vec<String> {
    let file: Value = serde_json::from_slice(content).unwrap_or_default();
    let names_us = |pointer| {
        file.pointer(pointer)
            .and_then(Value::as_str)
            .is_some_and(|it| it.ends_with("rdma-hook"))
    };
    let stages = file
        .get("stages")
        .and_then(Value::as_array)
        .filter(|_| names_us("/hook/path") || names_us("/hook/args/0"));
    stages
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .map(str::to_owned)
        .collect()
}

fn hook_slot(directory: &Path) -> Slot {
    // A file that someone has edited is theirs, and is kept.
    let is_ours = |content: &[u8]| {
        let file: Value = serde_json::from_slice(content).unwrap_or_default();
        let text = |pointer| file.pointer(pointer).and_then(Value::as_str);
        let program = text("/hook/path").unwrap_or_default();
        [true, false].into_iter().any(|precreate| {
            hook_file(precreate, program, text("/hook/args/3")).is_ok_and(|it| it == file)
        })
    };
    Slot {
        path: directory.join(FILE_NAME),
        is_ours,
    }
}

fn drop_in_slot(base: &Path) -> Slot {
    Slot {
        path: base.join(DROP_IN),
        is_ours: |content| content.starts_with(DROP_IN_HEADER.as_bytes()),
    }
}

fn config_directory(user: bool) -> Result<PathBuf> {
    Ok(if user {
        super::user_config_directory()?.join("containers")
    } else {
        "/etc/containers".into()
    })
}

fn hooks_dirs(user: bool, ignoring: Option<&Path>) -> Option<Vec<PathBuf>> {
    engine_setting(user, ignoring, "hooks_dir", |value| {
        Some(
            value
                .as_array()?
                .iter()
                .filter_map(|item| item.get_ref().as_str())
                .map(PathBuf::from)
                .collect(),
        )
    })
}

/// A key of `[engine]`, from the last of podman's configuration files that has it.
fn engine_setting<T>(
    user: bool,
    ignoring: Option<&Path>,
    key: &str,
    convert: impl Fn(&DeValue) -> Option<T>,
) -> Option<T> {
    let mut files = vec![PathBuf::from("/usr/share/containers/containers.conf")];
    for base in [false, true]
        .into_iter()
        .filter(|&own| user || !own)
        .filter_map(|own| config_directory(own).ok())
    {
        files.push(base.join("containers.conf"));
        files.extend(files_in(&base.join("containers.conf.d"), "conf"));
    }
    files
        .iter()
        .rev()
        .filter(|path| Some(path.as_path()) != ignoring)
        .find_map(|path| {
            let text = String::from_utf8(read_small(path)).ok()?;
            convert(
                DeTable::parse(&text)
                    .ok()?
                    .get_ref()
                    .get("engine")?
                    .get_ref()
                    .get(key)?
                    .get_ref(),
            )
        })
}
