//! podman: a file in a `hooks.d`, and a line of configuration that makes podman look there.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use toml::de::{DeTable, DeValue};

use super::files::{content_of, files_in, user_config_directory};
use super::slot::Slot;
use crate::cli::Stage;
use crate::output;
use crate::process::OwnCall;

const FILE_NAME: &str = "rdma-hook.json";
const PRESTART: &str = include_str!("../../../hooks/rdma-hook.json");
const PRECREATE: &str = include_str!("../../../hooks/rdma-hook-precreate.json");
const SYSTEM_CONFIG: &str = "/etc/containers";
const DEFAULT_DIRECTORIES: [&str; 2] = [
    "/usr/share/containers/oci/hooks.d",
    "/etc/containers/oci/hooks.d",
];
const SHARED_DIRECTORY: &str = "oci/hooks.d";
/// `podman build` and CRI-O read the usual directories too, and fail on a stage that they do not
/// know. So the precreate file has a directory of its own.
const PRECREATE_DIRECTORY: &str = "oci/rdma-hook.d";
const DROP_IN: &str = "containers.conf.d/99-rdma-hook.conf";
const DROP_IN_HEADER: &str = "\
# Written by `rdma-hook install podman`, and removed by `rdma-hook uninstall podman`.
# It overrides any earlier hooks_dir: after changing that, run the install again.
";

/// This and the next three return lines that say what was done.
pub fn install(for_user: bool, stage: Stage, call: &OwnCall) -> Result<String> {
    let base = config_directory(for_user)?;
    let (wanted, other) = match stage {
        Stage::Precreate => (base.join(PRECREATE_DIRECTORY), base.join(SHARED_DIRECTORY)),
        Stage::Prestart => (base.join(SHARED_DIRECTORY), base.join(PRECREATE_DIRECTORY)),
    };
    let was_installed = hook_slot(&wanted).holds_ours();
    let installed = install_in(&wanted, stage, call)?;
    let configured = make_podman_look_in(&wanted, &base, for_user);
    if configured.is_err() && !was_installed {
        // Leave no half install behind.
        let _ = uninstall_from(&wanted);
    }
    Ok(installed + &configured? + &uninstall_from(&other)?)
}

pub fn install_in(directory: &Path, stage: Stage, call: &OwnCall) -> Result<String> {
    ensure!(
        stage != Stage::Precreate || !is_shared_directory(directory),
        "`podman build` and CRI-O fail on a precreate hook in {}; leave out --hooks-dir, or use \
         --stage prestart",
        directory.display()
    );
    let content = output::json(&hook_file(stage, call)?)?;
    hook_slot(directory).fill(content.as_bytes(), 0o644)
}

pub fn uninstall(for_user: bool) -> Result<String> {
    let base = config_directory(for_user)?;
    let mut report = uninstall_from(&base.join(PRECREATE_DIRECTORY))?;
    report += &uninstall_from(&base.join(SHARED_DIRECTORY))?;
    report += &drop_in_slot(&base).clear()?;
    Ok(report)
}

pub fn uninstall_from(directory: &Path) -> Result<String> {
    hook_slot(directory).clear()
}

pub fn is_shared_directory(directory: &Path) -> bool {
    DEFAULT_DIRECTORIES
        .iter()
        .any(|shared| directory == Path::new(shared))
}

/// Where podman, for this user, and CRI-O look.
pub fn directories_in_use() -> Vec<PathBuf> {
    let mut directories = Vec::from(DEFAULT_DIRECTORIES.map(PathBuf::from));
    directories
        .extend(engine_setting(&config_files(true), "hooks_dir", as_paths).unwrap_or_default());
    directories
}

pub fn cgroup_manager() -> Option<String> {
    engine_setting(&config_files(true), "cgroup_manager", |value| {
        value.as_str().map(str::to_owned)
    })
}

/// Empty if the file is for another hook.
pub fn stages_of_our_hook(content: &[u8]) -> Vec<String> {
    let file: Value = serde_json::from_slice(content).unwrap_or_default();
    let names = [text_at(&file, "/hook/path"), text_at(&file, "/hook/args/0")];
    let is_ours = names
        .into_iter()
        .flatten()
        .any(|name| name.ends_with("rdma-hook"));
    match file.get("stages") {
        Some(Value::Array(stages)) if is_ours => stages
            .iter()
            .filter_map(Value::as_str)
            .map(str::to_owned)
            .collect(),
        _ => Vec::new(),
    }
}

/// Unless `hooks_dir` is set, podman runs no hook for a rootless user, and newer versions do not
/// look in /etc.
fn make_podman_look_in(wanted: &Path, base: &Path, for_user: bool) -> Result<String> {
    let drop_in = drop_in_slot(base);
    let mut sites_own_files = config_files(for_user);
    sites_own_files.retain(|path| *path != drop_in.path);
    let mut directories = match engine_setting(&sites_own_files, "hooks_dir", as_paths) {
        Some(listed) if listed.iter().any(|directory| directory == wanted) => {
            return drop_in.clear();
        }
        Some(listed) => listed,
        None => DEFAULT_DIRECTORIES.map(PathBuf::from).into(),
    };
    directories.retain(|directory| directory != wanted);
    directories.push(wanted.to_owned());
    let list = serde_json::to_string(&directories)?;
    drop_in.fill(
        format!("{DROP_IN_HEADER}[engine]\nhooks_dir = {list}\n").as_bytes(),
        0o644,
    )
}

fn hook_file(stage: Stage, call: &OwnCall) -> Result<Value> {
    let template = match stage {
        Stage::Precreate => PRECREATE,
        Stage::Prestart => PRESTART,
    };
    let mut file: Value = serde_json::from_str(template)?;
    *file
        .pointer_mut("/hook/path")
        .context("the hook file has no path")? = json!(call.program);
    if let Some(policy_file) = &call.policy_file {
        let args = file.pointer_mut("/hook/args").and_then(Value::as_array_mut);
        args.context("the hook file has no args")?
            .extend([json!("--config"), json!(policy_file)]);
    }
    Ok(file)
}

/// Whether `install` could have written this. A file that someone has edited is theirs, and is
/// kept.
fn is_unedited_hook_file(content: &[u8]) -> bool {
    let file: Value = serde_json::from_slice(content).unwrap_or_default();
    let call = OwnCall {
        program: text_at(&file, "/hook/path").unwrap_or_default().to_owned(),
        policy_file: text_at(&file, "/hook/args/3").map(str::to_owned),
    };
    let stages = [Stage::Precreate, Stage::Prestart];
    stages
        .into_iter()
        .any(|stage| hook_file(stage, &call).is_ok_and(|written| written == file))
}

fn text_at<'a>(file: &'a Value, pointer: &str) -> Option<&'a str> {
    file.pointer(pointer)?.as_str()
}

fn hook_slot(directory: &Path) -> Slot {
    Slot {
        path: directory.join(FILE_NAME),
        is_ours: is_unedited_hook_file,
    }
}

fn drop_in_slot(base: &Path) -> Slot {
    Slot {
        path: base.join(DROP_IN),
        is_ours: |content| content.starts_with(DROP_IN_HEADER.as_bytes()),
    }
}

fn config_directory(for_user: bool) -> Result<PathBuf> {
    if for_user {
        Ok(user_config_directory()?.join("containers"))
    } else {
        Ok(SYSTEM_CONFIG.into())
    }
}

/// podman's configuration files, in the order in which it reads them.
fn config_files(with_the_users: bool) -> Vec<PathBuf> {
    let mut directories = vec![PathBuf::from(SYSTEM_CONFIG)];
    if with_the_users {
        directories.extend(config_directory(true));
    }
    let mut files = vec![PathBuf::from("/usr/share/containers/containers.conf")];
    for directory in directories {
        files.push(directory.join("containers.conf"));
        files.extend(files_in(&directory.join("containers.conf.d"), "conf"));
    }
    files
}

/// A key of `[engine]`, from the last of the files that has it.
fn engine_setting<T>(
    files: &[PathBuf],
    key: &str,
    convert: fn(&DeValue) -> Option<T>,
) -> Option<T> {
    files.iter().rev().find_map(|path| {
        let text = String::from_utf8(content_of(path)).ok()?;
        let table = DeTable::parse(&text).ok()?;
        let engine = table.get_ref().get("engine")?.get_ref();
        convert(engine.get(key)?.get_ref())
    })
}

fn as_paths(value: &DeValue) -> Option<Vec<PathBuf>> {
    let texts = value
        .as_array()?
        .iter()
        .filter_map(|item| item.get_ref().as_str());
    Some(texts.map(PathBuf::from).collect())
}
