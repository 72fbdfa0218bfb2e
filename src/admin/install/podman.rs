//! podman: a file in a `hooks.d`, and a line of configuration that makes podman look there.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::containers_conf::{
    DEFAULT_HOOK_DIRECTORIES, HooksDir, PodmanUser, config_directory, config_files,
};
use super::drop_in::{DropIn, PRECREATE_DIRECTORY, SHARED_DIRECTORY};
use super::files::{contains, content_of, is_same_place, lock};
use super::podman_runtimes::{self, RuntimeScripts};
use super::slot::Slot;
use crate::cli::admin::Stage;
use crate::output;
use crate::process::OwnCall;

const FILE_NAME: &str = "rdma-hook.json";
const PRESTART: &str = include_str!("../../../hooks/rdma-hook.json");
const PRECREATE: &str = include_str!("../../../hooks/rdma-hook-precreate.json");

/// This and the next three return lines that say what was done.
pub(crate) fn install(for_user: bool, stage: Stage, call: &OwnCall) -> Result<String> {
    let base = config_directory(for_user)?;
    let (wanted, other) = match stage {
        Stage::Precreate => (base.join(PRECREATE_DIRECTORY), base.join(SHARED_DIRECTORY)),
        Stage::Prestart => (base.join(SHARED_DIRECTORY), base.join(PRECREATE_DIRECTORY)),
    };
    let _lock = lock(&base);
    let drop_in = DropIn::find(for_user)?;
    let change = drop_in.change_for(&wanted)?;

    let scripts = RuntimeScripts::find(for_user)?;

    let was_installed = hook_slot(&wanted).holds_ours();
    let call = with_earlier_policy(call, &[&wanted, &other]);
    let installed = write_hook_file(&wanted, stage, &call)?;
    let configure = || -> Result<String> {
        let of_runtimes = match stage {
            Stage::Precreate => scripts.install(&call)?,
            // That stage writes nothing into a config, so the wrapper would find nothing to keep.
            Stage::Prestart => podman_runtimes::remove(&base)?,
        };
        Ok(of_runtimes + &drop_in.apply(change)?)
    };
    let configured = configure();
    if configured.is_err() && !was_installed {
        // Leave no half install behind.
        let _ = (uninstall_from(&wanted), podman_runtimes::remove(&base));
    }
    Ok(installed + &configured? + &uninstall_from(&other)?)
}

pub(crate) fn install_in(directory: &Path, stage: Stage, call: &OwnCall) -> Result<String> {
    ensure!(
        stage != Stage::Precreate || !is_shared_directory(directory),
        "`podman build` and CRI-O fail on a precreate hook in {}; leave out --hooks-dir, or use \
         --stage prestart",
        directory.display()
    );
    let mut report = write_hook_file(directory, stage, &with_earlier_policy(call, &[directory]))?;
    let mut in_use = directories_in_use().into_iter();
    if !in_use.any(|listed| is_same_place(&listed, directory)) {
        report += "podman runs it once its hooks_dir or --hooks-dir names that directory.\n";
    }
    Ok(report)
}

pub(crate) fn uninstall(for_user: bool) -> Result<String> {
    let base = config_directory(for_user)?;
    let _lock = lock(&base);
    let mut report = uninstall_from(&base.join(PRECREATE_DIRECTORY))?;
    report += &uninstall_from(&base.join(SHARED_DIRECTORY))?;
    report += &podman_runtimes::remove(&base)?;
    report += &DropIn::find(for_user)?.remove()?;
    Ok(report)
}

pub(crate) fn uninstall_from(directory: &Path) -> Result<String> {
    hook_slot(directory).clear()
}

pub(crate) fn is_shared_directory(directory: &Path) -> bool {
    let mut shared = DEFAULT_HOOK_DIRECTORIES.iter();
    shared.any(|shared| is_same_place(directory, Path::new(shared)))
}

/// Where podman, for this user, and CRI-O look.
pub(crate) fn directories_in_use() -> Vec<PathBuf> {
    let configured = HooksDir::after(&config_files(PodmanUser::Current)).unwrap_or_default();
    let mut directories = Vec::from(DEFAULT_HOOK_DIRECTORIES.map(PathBuf::from));
    directories.extend(configured.directories.unwrap_or_default());
    directories
}

/// Empty if the file is for another hook.
pub(crate) fn stages_of_our_hook(content: &[u8]) -> Vec<String> {
    let file: Value = serde_json::from_slice(content).unwrap_or_default();
    let is_ours = |pointer| text_at(&file, pointer).is_some_and(|it| it.ends_with("rdma-hook"));
    if !is_ours("/hook/path") && !is_ours("/hook/args/0") {
        return Vec::new();
    }
    let stages = file.get("stages").cloned().unwrap_or_default();
    serde_json::from_value(stages).unwrap_or_default()
}

/// What keeps podman from running the hook that `install` has put in place, or the site's hooks.
pub(crate) fn fault() -> Result<Option<String>> {
    let directories =
        [PRECREATE_DIRECTORY, SHARED_DIRECTORY].map(|it| Path::new("/etc/containers").join(it));
    // A file in the shared directory may be for CRI-O alone.
    let drop_in = DropIn::find(false)?;
    match directories
        .iter()
        .find(|it| hook_slot(it).holds_ours() && (!is_shared_directory(it) || drop_in.exists()))
    {
        Some(directory) => drop_in.fault(directory),
        None => Ok(None),
    }
}

/// Whether precreate is installed, and `podman exec` and `podman update` go without the wrapper.
pub(crate) fn lacks_runtime_scripts() -> Result<bool> {
    let is_installed = hook_slot(&config_directory(false)?.join(PRECREATE_DIRECTORY)).holds_ours();
    Ok(is_installed && !RuntimeScripts::find(false)?.is_current())
}

/// An install without `--config` keeps the policy that an earlier one has named.
fn with_earlier_policy(call: &OwnCall, directories: &[&Path]) -> OwnCall {
    let earlier = directories.iter().find_map(|directory| {
        policy_named_in(&serde_json::from_slice(&content_of(&directory.join(FILE_NAME))).ok()?)
    });
    OwnCall {
        policy_file: call.policy_file.clone().or(earlier),
        ..call.clone()
    }
}

fn policy_named_in(file: &Value) -> Option<String> {
    let args = file.pointer("/hook/args")?.as_array()?.iter();
    let policy_file = args.skip_while(|arg| *arg != "--config").nth(1)?;
    policy_file.as_str().map(str::to_owned)
}

fn write_hook_file(directory: &Path, stage: Stage, call: &OwnCall) -> Result<String> {
    let content = output::json(&hook_file(stage, call)?)?;
    hook_slot(directory).fill(content.as_bytes(), 0o644)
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
        policy_file: policy_named_in(&file),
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
        is_edited: |content| contains(content, "rdma-hook"),
    }
}
