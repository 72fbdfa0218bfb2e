//! Other programs' configuration files: finding, reading and locking them.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use nix::unistd::geteuid;
use xattr::FileExt;

use crate::{input_limits, output};

/// The files with this ending, sorted.
pub(crate) fn files_in(directory: &Path, ending: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.path()));
    paths.retain(|path| path.extension() == Some(ending.as_ref()) && path.is_file());
    paths.sort();
    paths
}

/// A file that cannot be read counts as empty.
pub(crate) fn content_of(path: &Path) -> Vec<u8> {
    input_limits::read_file(path, input_limits::INSTALLED_FILE).unwrap_or_default()
}

/// Waits for other installs in `directory`, and keeps them waiting while the result lives. `None`
/// if the directory is missing, or on a file system without locks.
pub(crate) fn lock(directory: &Path) -> Option<File> {
    let opened = File::open(directory).ok()?;
    opened.lock().ok()?;
    Some(opened)
}

/// Adds the remedy that fits the cause. `other_way` can offer a place that needs no such remedy.
pub(crate) fn explained(
    error: anyhow::Error,
    verb: &str,
    path: &Path,
    other_way: &str,
) -> anyhow::Error {
    let remedy = match error.downcast_ref::<io::Error>().map(io::Error::kind) {
        Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
            "; free some space there".to_owned()
        }
        Some(ErrorKind::ReadOnlyFilesystem) => {
            format!("; make that file system writable{other_way}")
        }
        Some(ErrorKind::PermissionDenied) if !geteuid().is_root() => {
            format!("; run as root{other_way}")
        }
        _ => String::new(),
    };
    anyhow!(
        "cannot {verb} {}: {}{remedy}",
        path.display(),
        error.root_cause()
    )
}

pub(crate) fn is_same_place(a: &Path, b: &Path) -> bool {
    a == b || matches!((a.canonicalize(), b.canonicalize()), (Ok(a), Ok(b)) if a == b)
}

pub(crate) fn contains(content: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(content).contains(text)
}

#[expect(
    clippy::disallowed_methods,
    reason = "these commands are run by a person, whose own directories they use"
)]
pub(crate) fn directory_in(variable: &str) -> Option<PathBuf> {
    let path = PathBuf::from(std::env::var_os(variable)?);
    path.is_absolute().then_some(path)
}

pub(crate) fn user_config_directory() -> Result<PathBuf> {
    if let Some(directory) = directory_in("XDG_CONFIG_HOME") {
        return Ok(directory);
    }
    let home = directory_in("HOME")
        .context("neither HOME nor XDG_CONFIG_HOME is set; name the directory with --hooks-dir")?;
    Ok(home.join(".config"))
}

/// Keeps the file's extended attributes, such as its SELinux label and its ACL.
pub(crate) fn replace_keeping_attributes(
    path: &Path,
    bytes: &[u8],
    mode: Option<u32>,
) -> Result<()> {
    output::replace_with(path, bytes, mode, |new| {
        for name in xattr::list(path).into_iter().flatten() {
            // These two vouch for the old content.
            let is_seal = name == "security.ima" || name == "security.evm";
            if let Some(value) = xattr::get(path, &name)?.filter(|_| !is_seal)
                && new.get_xattr(&name)?.as_ref() != Some(&value)
            {
                new.set_xattr(&name, &value)?;
            }
        }
        Ok(())
    })
}
