//! enroot: a copy of the binary takes the stock script's name.
//!
//! A copy travels with `enroot bundle`, as a script that calls the binary would not. A link would
//! too, but enroot skips a dangling one in silence, and dpkg would write an upgraded script through
//! it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::files::{contains, content_of, directory_in, user_config_directory};
use super::slot::Slot;
use crate::input_limits;
use crate::start::request::SiteRequest;
use crate::variables::GIVEN_DEVICES;

const FILE_NAME: &str = "99-mellanox.sh";
const SCRIPT: &str = include_str!("../../../hooks/99-mellanox.sh");
const USUAL_DIRECTORIES: [&str; 2] = ["/etc/enroot", "/usr/local/etc/enroot"];

pub(crate) fn system_directory() -> Option<PathBuf> {
    let config = directory_in("ENROOT_SYSCONF_PATH")
        .or_else(built_in_directory)
        .or_else(usual_directory)?;
    Some(config.join("hooks.d"))
}

/// What the `enroot.conf` beside the system's `hooks.d` asks for in every job's name.
pub(crate) fn site_request() -> Option<SiteRequest> {
    SiteRequest::in_enroot_conf(system_directory()?.parent()?)
}

fn usual_directory() -> Option<PathBuf> {
    USUAL_DIRECTORIES
        .iter()
        .map(PathBuf::from)
        .find(|path| path.is_dir())
}

/// enroot is a script, in which its build has written where its configuration is.
fn built_in_directory() -> Option<PathBuf> {
    #[expect(
        clippy::disallowed_methods,
        reason = "finds the enroot that the person installing would run"
    )]
    let search_path = std::env::var_os("PATH")?;
    let mut candidates =
        std::env::split_paths(&search_path).map(|directory| directory.join("enroot"));
    let enroot = candidates.find(|path| path.is_file())?;
    let script = String::from_utf8(content_of(&enroot)).ok()?;
    let default = script
        .lines()
        .find_map(|line| line.strip_prefix("config::export ENROOT_SYSCONF_PATH"))?;
    let path = PathBuf::from(default.trim().trim_matches('"'));
    (path.is_absolute() && path.is_dir()).then_some(path)
}

pub(crate) fn user_directory() -> Result<PathBuf> {
    let config = match directory_in("ENROOT_CONFIG_PATH") {
        Some(directory) => directory,
        None => user_config_directory()?.join("enroot"),
    };
    Ok(config.join("hooks.d"))
}

/// Recognises any release of this program.
pub(crate) fn is_our_binary(content: &[u8]) -> bool {
    content.starts_with(b"\x7fELF") && contains(content, GIVEN_DEVICES)
}

pub(crate) fn is_installed(directory: &Path) -> bool {
    slot(directory).holds_ours()
}

pub(crate) fn install(directory: &Path) -> Result<String> {
    let binary = input_limits::read_file(Path::new("/proc/self/exe"), input_limits::INSTALLED_FILE)
        .context("cannot read this program")?;
    slot(directory).fill(&binary, 0o755)
}

pub(crate) fn uninstall(directory: &Path) -> Result<String> {
    slot(directory).clear()
}

fn slot(directory: &Path) -> Slot {
    Slot {
        path: directory.join(FILE_NAME),
        is_ours: |content| is_our_binary(content) || content == SCRIPT.as_bytes(),
        is_edited: calls_us,
    }
}

fn calls_us(script: &[u8]) -> bool {
    let text = String::from_utf8_lossy(script);
    let mut commands = text.lines().filter_map(|line| line.split('#').next());
    commands.any(|command| command.contains("rdma-hook"))
}
