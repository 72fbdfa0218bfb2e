//! What this process is: its program, its user and its environment.

use std::ffi::{CString, OsString};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::stat::{fstat, stat};
use nix::unistd::{execvp, geteuid};

use crate::phrase::quote;
use crate::{input_limits, sys};

/// How a file that outlives this process calls this program again, with the same policy.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OwnCall {
    pub program: String,
    pub policy_file: Option<String>,
}

impl OwnCall {
    pub(crate) fn new(policy_file: Option<&Path>) -> Result<Self> {
        let program = std::env::current_exe().context("cannot find this program's own path")?;
        Ok(Self {
            program: absolute_text(&program)?,
            policy_file: policy_file.map(absolute_text).transpose()?,
        })
    }
}

fn absolute_text(path: &Path) -> Result<String> {
    let absolute = std::path::absolute(path)?;
    let text = absolute
        .to_str()
        .with_context(|| format!("the path {} is not UTF-8", path.display()))?;
    Ok(text.to_owned())
}

/// No OCI route may take a request from here: their environment can be anyone's, and only the
/// config counts.
#[expect(
    clippy::disallowed_methods,
    reason = "enroot and a person's shell ask through it"
)]
pub(crate) fn environment() -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os()
}

/// Whether this process is root in the initial user namespace, as a rootless runtime's hook is not.
pub(crate) fn is_real_root() -> bool {
    geteuid().is_root() && is_in_initial_user_namespace()
}

/// `uid_map` cannot tell: systemd makes namespaces that map every id to itself.
fn is_in_initial_user_namespace() -> bool {
    /// The kernel's fixed number for it.
    const INITIAL_NAMESPACE: u64 = 0xefff_fffd;

    // A kernel without user namespaces has no such file.
    stat("/proc/self/ns/user").map_or(true, |namespace| namespace.st_ino == INITIAL_NAMESPACE)
}

/// Whether this process is real root, or is in the user namespace that `enroot start --root` makes
/// for root.
pub(crate) fn is_root_outside_too() -> bool {
    if is_real_root() {
        return true;
    }
    let map = input_limits::read_file(Path::new("/proc/self/uid_map"), input_limits::PROC_FILE);
    let map = String::from_utf8_lossy(map.as_deref().unwrap_or_default());
    map.split_whitespace().eq(["0", "0", "1"])
}

/// Root in a container may lack this.
pub(crate) fn may_raise_limits() -> bool {
    const CAP_SYS_RESOURCE: u32 = 24;
    geteuid().is_root() && has_capability(CAP_SYS_RESOURCE)
}

pub(crate) fn may_lock_any_amount() -> bool {
    const CAP_IPC_LOCK: u32 = 14;
    has_capability(CAP_IPC_LOCK)
}

/// For limits, only a capability in the initial user namespace counts.
fn has_capability(number: u32) -> bool {
    let status = input_limits::read_file(Path::new("/proc/self/status"), input_limits::PROC_FILE);
    let status = String::from_utf8_lossy(status.as_deref().unwrap_or_default());
    let mask = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
    let capabilities = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    capabilities.is_some_and(|it| it >> number & 1 == 1) && is_in_initial_user_namespace()
}

/// Becomes `command`, with this process's id, environment, descriptors and signal dispositions. If
/// that fails, the status is the one that a shell would give.
pub(crate) fn become_command(command: &[OsString]) -> ExitCode {
    let words = command
        .iter()
        .filter_map(|word| CString::new(word.as_encoded_bytes()).ok());
    let words: Vec<_> = words.collect();
    let Some(program) = words.first() else {
        return ExitCode::SUCCESS;
    };
    sys::hand_on_what_was_inherited();
    let Err(error) = execvp(program, &words);
    log::error!(
        "cannot run {}: {}",
        quote(&program.to_string_lossy()),
        error.desc()
    );
    ExitCode::from(if error == Errno::ENOENT { 127 } else { 126 })
}

pub(crate) fn stderr_is_null() -> bool {
    fstat(std::io::stderr()).is_ok_and(|file| file.st_rdev == nix::libc::makedev(1, 3))
}

pub(crate) fn is_in_slurms_cgroup() -> bool {
    let cgroups = input_limits::read_file(Path::new("/proc/self/cgroup"), input_limits::PROC_FILE);
    let cgroups = String::from_utf8_lossy(cgroups.as_deref().unwrap_or_default());
    cgroups
        .lines()
        .any(|path| path.contains("slurm") && path.contains("/step_"))
}
