//! One file's place, which may hold someone else's file first. That one is kept, and comes back as
//! it was.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::files::content_of;
use crate::output;

pub struct Slot {
    pub path: PathBuf,
    /// Tells our file, of any version, from another.
    pub is_ours: fn(&[u8]) -> bool,
}

impl Slot {
    pub fn holds_ours(&self) -> bool {
        (self.is_ours)(&content_of(&self.path))
    }

    /// Returns lines that say what was done.
    pub fn fill(&self, content: &[u8], mode: u32) -> Result<String> {
        self.keep_and_replace(content, mode)
            .with_context(|| self.failure("install"))
    }

    /// Returns lines that say what was done: none if our file was not there.
    pub fn clear(&self) -> Result<String> {
        let (path, kept) = (&self.path, self.kept_path());
        if exists(&kept) && (self.holds_ours() || !exists(path)) {
            fs::rename(&kept, path).with_context(|| self.failure("uninstall"))?;
            Ok(format!("Brought back the earlier {}\n", path.display()))
        } else if self.holds_ours() {
            fs::remove_file(path).with_context(|| self.failure("uninstall"))?;
            Ok(format!("Removed {}\n", path.display()))
        } else {
            Ok(String::new())
        }
    }

    fn keep_and_replace(&self, content: &[u8], mode: u32) -> Result<String> {
        let (path, kept) = (&self.path, self.kept_path());
        if let Some(directory) = path.parent() {
            output::make_directory(directory)?;
        }
        let installed = format!("Installed {}\n", path.display());
        if !exists(path) || self.holds_ours() {
            output::replace(path, content, Some(mode))?;
            return Ok(installed);
        }

        // An upgrade of the engine's package has put a new file here since the last install.
        if exists(&kept) {
            fs::rename(&kept, unused_name_beside(&kept))?;
        }
        // The original is linked and then replaced, so a container that starts meanwhile finds one
        // hook or the other.
        fs::hard_link(path, &kept)?;
        if let Err(error) = output::replace(path, content, Some(mode)) {
            let _ = fs::remove_file(&kept);
            return Err(error);
        }
        Ok(format!(
            "Kept the earlier file as {}\n{installed}",
            kept.display()
        ))
    }

    /// With this ending, neither enroot nor podman takes it for a hook.
    fn kept_path(&self) -> PathBuf {
        self.path.with_added_extension("stock")
    }

    fn failure(&self, verb: &str) -> String {
        format!(
            "cannot {verb} {}; run as root, or use --user",
            self.path.display()
        )
    }
}

/// `path.1`, or else `path.2`, and so on.
fn unused_name_beside(path: &Path) -> PathBuf {
    let mut number = 1;
    while exists(&path.with_added_extension(number.to_string())) {
        number += 1;
    }
    path.with_added_extension(number.to_string())
}

/// A dangling link exists too.
fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
