//! Looking at other programs' configuration, where a file that cannot be read counts as empty.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use crate::limits;

/// The files with this ending, sorted.
pub fn files_in(directory: &Path, ending: &str) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for entry in WalkDir::new(directory)
        .min_depth(1)
        .max_depth(1)
        .sort_by_file_name()
        .into_iter()
        .flatten()
    {
        if entry.path().extension() == Some(ending.as_ref()) && entry.path().is_file() {
            paths.push(entry.into_path());
        }
    }
    paths
}

pub fn content_of(path: &Path) -> Vec<u8> {
    limits::read_file(path, limits::INSTALLED_FILE).unwrap_or_default()
}

pub fn contains(content: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(content).contains(text)
}

#[expect(
    clippy::disallowed_methods,
    reason = "these commands are run by a person, whose own directories they use"
)]
pub fn directory_in(variable: &str) -> Option<PathBuf> {
    let path = PathBuf::from(std::env::var_os(variable)?);
    path.is_absolute().then_some(path)
}

pub fn user_config_directory() -> Result<PathBuf> {
    if let Some(directory) = directory_in("XDG_CONFIG_HOME") {
        return Ok(directory);
    }
    let home = directory_in("HOME")
        .context("neither HOME nor XDG_CONFIG_HOME is set; name the directory with --hooks-dir")?;
    Ok(home.join(".config"))
}
