//! What this process is: its program, its user and its environment.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result};
use nix::sys::stat::stat;
use nix::unistd::geteuid;

use super::limits;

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
/// `uid_map` cannot tell: systemd makes namespaces that map every id to itself.
pub(crate) fn is_real_root() -> bool {
    /// The kernel's fixed number for it.
    const INITIAL_NAMESPACE: u64 = 0xefff_fffd;

    if !geteuid().is_root() {
        return false;
    }
    // A kernel without user namespaces has no such file.
    stat("/proc/self/ns/user").map_or(true, |namespace| namespace.st_ino == INITIAL_NAMESPACE)
}

/// Whether this process is real root, or is in the user namespace that `enroot start --root` makes
/// for root.
pub(crate) fn is_root_outside_too() -> bool {
    if is_real_root() {
        return true;
    }
    let map = limits::read_file(Path::new("/proc/self/uid_map"), limits::PROC_FILE);
    let map = String::from_utf8_lossy(map.as_deref().unwrap_or_default());
    map.split_whitespace().eq(["0", "0", "1"])
}

/// Whether this process has `CAP_SYS_RESOURCE` where it counts, as root in a container may not.
pub(crate) fn may_raise_limits() -> bool {
    const CAP_SYS_RESOURCE: u64 = 1 << 24;

    let status = limits::read_file(Path::new("/proc/self/status"), limits::PROC_FILE);
    let status = String::from_utf8_lossy(status.as_deref().unwrap_or_default());
    let mask = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
    let capabilities = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    is_real_root() && capabilities.is_some_and(|it| it & CAP_SYS_RESOURCE != 0)
}
