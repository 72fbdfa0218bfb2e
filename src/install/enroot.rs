//! enroot: a copy of the binary takes the stock script's name.
//!
//! A copy travels with `enroot bundle`, as a script that calls the binary would not. A link would too, but enroot
//! skips a dangling one in silence, and dpkg would write an upgraded script through it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::slot::Slot;
use super::{contains, directory_in};
use crate::limits;

const FILE_NAME: &str = "99-mellanox.sh";
const SCRIPT: &str = include_str!("../../hooks/99-mellanox.sh");

pub fn system_directory() -> Option<PathBuf> {
    let usual = || {
        ["/etc/enroot", "/usr/local/etc/enroot"]
            .map(PathBuf::from)
            .into_iter()
            .find(|path| path.is_dir())
    };
    directory_in("ENROOT_SYSCONF_PATH")
        .or_else(usual)
        .or_else(built_in_prefix)
        .map(|path| path.join("hooks.d"))
}

/// enroot is a script, in which its build has written where its configuration is.
fn built_in_prefix() -> Option<PathBuf> {
    #[expect(
        clippy::disallowed_methods,
        reason = "finds the enroot that the person installing would run"
    )]
    let search_path = std::env::var_os("PATH")?;
    let enroot = std::env::split_paths(&search_path)
        .map(|directory| directory.join("enroot"))
        .find(|it| it.is_file())?;
    let script = String::from_utf8(super::read_small(&enroot)).ok()?;
    let default = script
        .lines()
        .find_map(|line| line.strip_prefix("config::export ENROOT_SYSCONF_PATH"))?;
    Some(PathBuf::from(default.trim().trim_matches('"')))
        .filter(|path| path.is_absolute() && path.is_dir())
}

pub fn user_directory() -> Result<PathBuf> {
    let config = directory_in("ENROOT_CONFIG_PATH").map_or_else(
        || super::user_config_directory().map(|it| it.join("enroot")),
        Ok,
    )?;
    Ok(config.join("hooks.d"))
}

pub fn is_our_binary(content: &[u8]) -> bool {
    content.starts_with(b"\x7fELF") && contains(content, "RDMA_HOOK_DEVICES")
}

pub fn is_installed(directory: &Path) -> bool {
    slot(directory).holds_ours()
}

pub fn install(directory: &Path) -> Result<String> {
    let binary = limits::read_file(Path::new("/proc/self/exe"), limits::INSTALLED_FILE)
        .context("cannot read this program")?;
    slot(directory).fill(&binary, 0o755)
}

pub fn uninstall(directory: &Path) -> Result<String> {
    slot(directory).clear()
}

fn slot(directory: &Path) -> Slot {
    Slot {
        path: directory.join(FILE_NAME),
        is_ours: |content| is_our_binary(content) || content == SCRIPT.as_bytes(),
    }
}
