//! One file's place, which may hold someone else's file first. That one is kept, and comes back as it was.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::read_small;
use crate::output;

pub struct Slot {
    pub path: PathBuf,
    /// Tells our file, of any version, from another.
    pub is_ours: fn(&[u8]) -> bool,
}

impl Slot {
    pub fn holds_ours(&self) -> bool {
        (self.is_ours)(&read_small(&self.path))
    }

    /// Returns lines that say what was done.
    pub fn fill(&self, content: &[u8], mode: u32) -> Result<String> {
        let (path, kept) = (&self.path, self.kept_path());
        let cannot = || {
            format!(
                "cannot install {}; run as root, or use --user",
                path.display()
            )
        };
        path.parent()
            .map(output::make_directory)
            .transpose()
            .with_context(cannot)?;
        let is_foreign = exists(path) && !self.holds_ours();
        let mut report = String::new();
        if is_foreign {
            // An upgrade of the engine's package has put a new file here since the last install.
            if exists(&kept) {
                let older = (1..)
                    .map(|n| kept.with_added_extension(n.to_string()))
                    .find(|it| !exists(it));
                fs::rename(&kept, older.with_context(cannot)?).with_context(cannot)?;
            }
            // A link, then a rename over the original: a container that starts meanwhile finds one hook or the other.
            fs::hard_link(path, &kept).with_context(cannot)?;
            report = format!("Kept the earlier file as {}\n", kept.display());
        }
        output::replace(path, content, Some(mode))
            .inspect_err(|_| drop(is_foreign.then(|| fs::remove_file(&kept))))
            .with_context(cannot)?;
        Ok(format!("{report}Installed {}\n", path.display()))
    }

    /// Returns lines that say what was done: none if our file was not there.
    pub fn clear(&self) -> Result<String> {
        let (path, kept) = (&self.path, self.kept_path());
        let cannot = || {
            format!(
                "cannot uninstall {}; run as root, or use --user",
                path.display()
            )
        };
        if exists(&kept) && (self.holds_ours() || !exists(path)) {
            fs::rename(&kept, path).with_context(cannot)?;
            Ok(format!("Brought back the earlier {}\n", path.display()))
        } else if self.holds_ours() {
            fs::remove_file(path).with_context(cannot)?;
            Ok(format!("Removed {}\n", path.display()))
        } else {
            Ok(String::new())
        }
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
