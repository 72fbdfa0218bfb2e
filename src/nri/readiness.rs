//! Telling the kubelet that the plugin is connected, by a way that no other pod can reach: a lock on
//! a directory of the plugin's own pod. A plugin that is killed leaves no lock behind.

use std::fs::{File, TryLockError};
use std::path::Path;

use anyhow::{Context, Result, bail};

/// The plugin counts as connected for as long as the result is kept.
pub(crate) fn announce(pod_directory: &Path) -> Result<File> {
    let directory = open(pod_directory)?;
    directory.lock()?;
    Ok(directory)
}

pub(crate) fn probe(pod_directory: &Path) -> Result<()> {
    match open(pod_directory)?.try_lock_shared() {
        Err(TryLockError::WouldBlock) => Ok(()),
        _ => bail!("the plugin is not connected to the runtime; see its log"),
    }
}

fn open(path: &Path) -> Result<File> {
    File::open(path).with_context(|| format!("cannot open {}", path.display()))
}
