//! Where enroot and podman look for hooks, and putting ours there.

pub mod enroot;
pub mod podman;
mod slot;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::limits;

/// For files that name this program.
pub fn own_path() -> Result<PathBuf> {
    std::env::current_exe().context("cannot find this program's own path")
}

/// The files with this ending, sorted. A directory that cannot be read has none.
pub fn files_in(directory: &Path, ending: &str) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(directory)
        .min_depth(1)
        .max_depth(1)
        .sort_by_file_name()
        .into_iter();
    let paths = entries.flatten().map(walkdir::DirEntry::into_path);
    paths
        .filter(|path| path.extension().is_some_and(|it| it == ending) && path.is_file())
        .collect()
}

/// A hook's or a config's content; nothing if it cannot be read.
pub fn read_small(path: &Path) -> Vec<u8> {
    limits::read_file(path, limits::INSTALLED_FILE).unwrap_or_default()
}

pub fn contains(content: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(content).contains(text)
}

#[expect(
    clippy::disallowed_methods,
    reason = "these commands are run by a person, whose own directories they use"
)]
fn directory_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable)
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
}

fn user_config_directory() -> Result<PathBuf> {
    let directory =
        directory_in("XDG_CONFIG_HOME").or_else(|| Some(directory_in("HOME")?.join(".config")));
    directory
        .context("neither HOME nor XDG_CONFIG_HOME is set; name the directory with --hooks-dir")
}
