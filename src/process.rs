//! What this process is: its program, its user and its environment.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result};
use nix::unistd::geteuid;

use crate::limits;

/// How a file that outlives this process calls this program again, with the same policy.
#[derive(Clone, Debug, PartialEq)]
pub struct OwnCall {
    pub program: String,
    pub policy_file: Option<String>,
}

impl OwnCall {
    pub fn new(policy_file: Option<&Path>) -> Result<Self> {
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
pub fn environment() -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os()
}

/// Whether this process is root in the initial user namespace, as a rootless runtime's hook is not.
pub fn is_real_root() -> bool {
    geteuid().is_root() && uid_map() == ["0", "0", "4294967295"]
}

/// Whether this process is root, and that root is the same user outside its user namespace.
pub fn is_root_outside_too() -> bool {
    geteuid().is_root() && uid_map().get(1).is_some_and(|outside| outside == "0")
}

/// Triples of the first id inside, the first id outside, and a count.
fn uid_map() -> Vec<String> {
    let map = limits::read_file(Path::new("/proc/self/uid_map"), limits::PROC_FILE);
    // A kernel without user namespaces has no such file.
    let map = String::from_utf8_lossy(map.as_deref().unwrap_or(b"0 0 4294967295"));
    map.split_whitespace().map(str::to_owned).collect()
}
