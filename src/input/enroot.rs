//! What enroot tells its hooks. stdin is the user's own, and is never read.
#![expect(
    clippy::disallowed_methods,
    reason = "enroot speaks to its hooks through their environment"
)]

use std::env::var_os;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::environment_file;
use crate::limits;
use crate::request::Variables;

pub struct Environment {
    pub variables: Variables,
    /// `ENROOT_ENVIRON`, and whether a line appended to it needs a newline first.
    pub file: Option<(PathBuf, bool)>,
}

/// The container's variables. The hook's own environment, even an empty value, beats the file.
pub fn environment() -> Result<Environment> {
    let Some(path) = path_in("ENROOT_ENVIRON")? else {
        return Ok(Environment {
            variables: super::with_own_environment(Variables::default()),
            file: None,
        });
    };
    let bytes = limits::read_optional_file(&path, limits::ENVIRONMENT_FILE)?.unwrap_or_default();
    let is_unterminated = bytes.last().is_some_and(|&byte| byte != b'\n');
    let variables = super::with_own_environment(environment_file::parse(&bytes));
    Ok(Environment {
        variables,
        file: Some((path, is_unterminated)),
    })
}

pub fn rootfs() -> Result<PathBuf> {
    path_in("ENROOT_ROOTFS")?
        .context("ENROOT_ROOTFS is not set: this command is for enroot to run; `rdma-hook try` runs it by hand")
}

/// Whether the container runs as the host's root. enroot unsets a variable that is false, so any value is true.
pub fn is_superuser() -> bool {
    var_os("ENROOT_ALLOW_SUPERUSER").is_some_and(|value| !value.is_empty())
        && nix::unistd::geteuid().is_root()
        && super::uid_map()
            .get(1)
            .is_some_and(|outside| outside == "0")
}

fn path_in(variable: &str) -> Result<Option<PathBuf>> {
    let path = var_os(variable).filter(|path| !path.is_empty());
    path.map(|path| std::path::absolute(path).with_context(|| format!("cannot resolve {variable}")))
        .transpose()
}
