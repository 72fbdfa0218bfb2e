//! podman: a file in a `hooks.d`, and a line of configuration that makes podman look there.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use toml::de::{DeTable, DeValue};

use super::slot::Slot;
use super::{files_in, read_small};

const FILE_NAME: &str = "rdma-hook.json";
const PRESTART: &str = include_str!("../../hooks/rdma-hook.json");
const PRECREATE: &str = include_str!("../../hooks/rdma-hook-precreate.json");
const DEFAULT_DIRECTORIES: [&str; 2] = ["/usr/share/containers/oci/hooks.d", "/etc/containers/oci/hooks.d"];
const DROP_IN: &str = "containers.conf.d/99-rdma-hook.conf";
const DROP_IN_HEADER: &str = "# Written by `rdma-hook install podman`, and removed by `rdma-hook uninstall podman`.\n";

/// The hook's file for one stage, calling `program`.
pub fn hook_file(precreate: bool, program: &str, config: Option<&str>) -> Result<Value> {
    let mut file: Value = serde_json::from_str(if precreate { PRECREATE } else { PRESTART })?;
    *file.pointer_mut("/hook/path").context("the hook file has no path")? = json!(program);
    if let Some(config) = config {
        let args = file.pointer_mut("/hook/args").and_then(Value::as_array_mut).context("the hook file has no args")?;
        args.extend([json!("--config"), json!(config)]);
    }
    Ok(file)
}

pub fn install_in(directory: &Path, hook_file: &Value) -> Result<String> {
    hook_slot(directory).fill((serde_json::to_string_pretty(hook_file)? + "\n").as_bytes(), 0o644)
}

pub fn uninstall_from(directory: &Path) -> Result<String> {
    hook_slot(directory).clear()
}

pub fn install(user: bool, hook_file: &Value) -> Result<String> {
    let base = config_directory(user)?;
    let own_directory = base.join("oci/hooks.d");
    let configured = hooks_dirs(user, Some(&base.join(DROP_IN)));
    // An administrator's own list stays as it is; of its directories the last has the last word.
    let listed = configured.iter().flatten().rfind(|directory| !user || directory.starts_with(&base));
    if let Some(directory) = listed {
        return install_in(directory, hook_file);
    }
    // Unless `hooks_dir` is set, podman runs no hook for a rootless user, and newer versions do not look in /etc.
    let mut directories = configured.unwrap_or_else(|| DEFAULT_DIRECTORIES.map(PathBuf::from).into());
    if !directories.contains(&own_directory) {
        directories.push(own_directory.clone());
    }
    let drop_in = format!("{DROP_IN_HEADER}[engine]\nhooks_dir = {}\n", serde_json::to_string(&directories)?);
    let configured = drop_in_slot(&base).fill(drop_in.as_bytes(), 0o644)?;
    let installed = install_in(&own_directory, hook_file).inspect_err(|_| drop(drop_in_slot(&base).clear()))?;
    Ok(installed + &configured)
}

pub fn uninstall(user: bool) -> Result<String> {
    let base = config_directory(user)?;
    let mut directories = hooks_dirs(user, None).unwrap_or_default();
    directories.retain(|directory| !user || directory.starts_with(&base));
    directories.push(base.join("oci/hooks.d"));
    let removed: String = directories.iter().map(|directory| uninstall_from(directory)).collect::<Result<_>>()?;
    Ok(removed + &drop_in_slot(&base).clear()?)
}

/// Where podman, for this user, and CRI-O look.
pub fn directories_in_use() -> Vec<PathBuf> {
    let mut directories = Vec::from(DEFAULT_DIRECTORIES.map(PathBuf::from));
    directories.extend(hooks_dirs(true, None).unwrap_or_default());
    directories
}

pub fn cgroup_manager() -> Option<String> {
    engine_setting(true, None, "cgroup_manager", |value| value.as_str().map(str::to_owned))
}

/// Empty if the file is for another hook.
pub fn stages_of_our_hook(content: &[u8]) -> Vec<String> {
    let file: Value = serde_json::from_slice(content).unwrap_or_default();
    let names_us = |pointer| file.pointer(pointer).and_then(Value::as_str).is_some_and(|it| it.ends_with("rdma-hook"));
    let stages =
        file.get("stages").and_then(Value::as_array).filter(|_| names_us("/hook/path") || names_us("/hook/args/0"));
    stages.into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
}

fn hook_slot(directory: &Path) -> Slot {
    // A file that someone has edited is theirs, and is kept.
    let is_ours = |content: &[u8]| {
        let file: Value = serde_json::from_slice(content).unwrap_or_default();
        let text = |pointer| file.pointer(pointer).and_then(Value::as_str);
        let program = text("/hook/path").unwrap_or_default();
        [true, false]
            .into_iter()
            .any(|precreate| hook_file(precreate, program, text("/hook/args/3")).is_ok_and(|it| it == file))
    };
    Slot { path: directory.join(FILE_NAME), is_ours }
}

fn drop_in_slot(base: &Path) -> Slot {
    Slot { path: base.join(DROP_IN), is_ours: |content| content.starts_with(DROP_IN_HEADER.as_bytes()) }
}

fn config_directory(user: bool) -> Result<PathBuf> {
    Ok(if user { super::user_config_directory()?.join("containers") } else { "/etc/containers".into() })
}

fn hooks_dirs(user: bool, ignoring: Option<&Path>) -> Option<Vec<PathBuf>> {
    engine_setting(user, ignoring, "hooks_dir", |value| {
        Some(value.as_array()?.iter().filter_map(|item| item.get_ref().as_str()).map(PathBuf::from).collect())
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
    for base in [false, true].into_iter().filter(|&own| user || !own).filter_map(|own| config_directory(own).ok()) {
        files.push(base.join("containers.conf"));
        files.extend(files_in(&base.join("containers.conf.d"), "conf"));
    }
    files.iter().rev().filter(|path| Some(path.as_path()) != ignoring).find_map(|path| {
        let text = String::from_utf8(read_small(path)).ok()?;
        convert(DeTable::parse(&text).ok()?.get_ref().get("engine")?.get_ref().get(key)?.get_ref())
    })
}
