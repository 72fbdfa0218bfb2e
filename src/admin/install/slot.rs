//! One file's place, which may hold someone else's file first. That one is kept, and comes back as
//! it was.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::files::{content_of, explained, lock, replace_keeping_attributes};
use crate::output;

const OTHER_WAY: &str = ", or use --user";

pub(crate) struct Slot {
    pub path: PathBuf,
    /// Tells our file, of any version and unedited, from another.
    pub is_ours: fn(&[u8]) -> bool,
    /// Whether another file is an edited one of ours, or does the same job.
    pub is_edited: fn(&[u8]) -> bool,
}

impl Slot {
    pub(crate) fn holds_ours(&self) -> bool {
        (self.is_ours)(&content_of(&self.path))
    }

    /// Returns lines that say what was done.
    pub(crate) fn fill(&self, content: &[u8], mode: u32) -> Result<String> {
        let filled = self.keep_and_replace(content, mode);
        filled.map_err(|error| explained(error, "install", &self.path, OTHER_WAY))
    }

    /// Returns lines that say what was done: none if no file of ours was there.
    pub(crate) fn clear(&self) -> Result<String> {
        let _lock = self.path.parent().and_then(lock);
        let cleared = self.remove_or_bring_back();
        let mut report =
            cleared.map_err(|error| explained(error, "uninstall", &self.path, OTHER_WAY))?;
        if (self.is_edited)(&content_of(&self.path)) {
            report += &format!(
                "Left {} in effect, because it has been edited; remove it yourself if you want it \
                 gone\n",
                self.path.display()
            );
        }
        Ok(report)
    }

    fn remove_or_bring_back(&self) -> Result<String> {
        let (path, kept) = (&self.path, self.kept_path());
        if exists(&kept) && (self.holds_ours() || !exists(path)) {
            fs::rename(&kept, path)?;
            Ok(format!("Brought back the earlier {}\n", path.display()))
        } else if self.holds_ours() {
            fs::remove_file(path)?;
            Ok(format!("Removed {}\n", path.display()))
        } else {
            Ok(String::new())
        }
    }

    fn keep_and_replace(&self, content: &[u8], mode: u32) -> Result<String> {
        let (path, kept) = (&self.path, self.kept_path());
        let directory = path.parent().unwrap_or(Path::new("/"));
        output::make_directory(directory)?;
        // Without it, a second install could take the first one's file for the original.
        let _lock = lock(directory);

        let installed = format!("Installed {}\n", path.display());
        if !exists(path) || self.holds_ours() {
            replace_keeping_attributes(path, content, Some(mode))?;
            return Ok(installed);
        }

        // An upgrade of the engine's package has put a new file here since the last install.
        let mut numbered = (1..=u32::MAX).map(|it| kept.with_added_extension(it.to_string()));
        if exists(&kept)
            && let Some(free) = numbered.find(|path| !exists(path))
        {
            fs::rename(&kept, free)?;
        }
        // The original is linked and then replaced, so a container that starts meanwhile finds one
        // hook or the other.
        fs::hard_link(path, &kept)?;
        if let Err(error) = replace_keeping_attributes(path, content, Some(mode)) {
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
}

/// A dangling link exists too.
fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
