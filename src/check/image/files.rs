//! Looking for files in the container, where its own programs will find them.

use std::cell::Cell;
use std::fs::File;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use nix::dir::Dir;
use nix::fcntl::readlinkat;
use nix::libc::{S_IFDIR, S_IFREG, mode_t};

use crate::container_path::{Found, Rule, Walker};
use crate::input_limits;

/// It counts every name that it looks at, so that no maze of links holds up a start.
pub(crate) struct ImageFiles<'a> {
    walker: Walker<'a>,
    names_listed: Cell<usize>,
}

impl<'a> ImageFiles<'a> {
    pub(crate) fn below(root: BorrowedFd<'a>) -> Self {
        Self {
            walker: Walker::new(root, Rule::LinksStayInside),
            names_listed: Cell::new(0),
        }
    }

    pub(crate) fn has_file(&self, path: &Path) -> Result<bool> {
        Ok(self.find(path, S_IFREG)?.is_some())
    }

    /// What is the same for all paths of one regular file.
    pub(crate) fn identity(&self, path: &Path) -> Result<Option<(u64, u64)>> {
        let found = self.find(path, S_IFREG)?;
        Ok(found.map(|it| (it.status.st_dev, it.status.st_ino)))
    }

    /// Where `path` leads, if its last component is a link.
    pub(crate) fn link_target(&self, path: &Path) -> Result<Option<PathBuf>> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return Ok(None);
        };
        let target = self
            .find(parent, S_IFDIR)?
            .and_then(|it| readlinkat(&it.place, name).ok());
        Ok(target.map(|it| parent.join(it)))
    }

    /// The first of `paths` that is a regular file.
    pub(crate) fn first_of(
        &self,
        paths: impl IntoIterator<Item = PathBuf>,
    ) -> Result<Option<PathBuf>> {
        for path in paths {
            if self.has_file(&path)? {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    /// The content of a regular file.
    pub(crate) fn read(&self, path: &Path, limit: usize) -> Result<Option<Vec<u8>>> {
        let Some(file) = self.open(path, S_IFREG)? else {
            return Ok(None);
        };
        let what = format!("the container's {}", path.display());
        input_limits::read(File::from(file), limit, what).map(Some)
    }

    /// The names in a directory for which `is_wanted` holds, sorted.
    pub(crate) fn names_in(
        &self,
        path: &Path,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<String>> {
        let mut names = Vec::new();
        let Some(directory) = self.open(path, S_IFDIR)? else {
            return Ok(names);
        };
        for entry in Dir::from_fd(directory)? {
            self.names_listed.set(self.names_listed.get() + 1);
            self.ensure_within_limit()?;
            if let Ok(name) = entry?.file_name().to_str()
                && is_wanted(name)
            {
                names.push(name.to_owned());
            }
        }
        names.sort_unstable();
        Ok(names)
    }

    fn open(&self, path: &Path, kind: mode_t) -> Result<Option<OwnedFd>> {
        Ok(self.find(path, kind)?.and_then(|found| found.open().ok()))
    }

    fn find(&self, path: &Path, kind: mode_t) -> Result<Option<Found<'a>>> {
        let found = self.walker.find(path).ok();
        self.ensure_within_limit()?;
        Ok(found.filter(|found| found.kind() == kind))
    }

    fn ensure_within_limit(&self) -> Result<()> {
        ensure!(
            self.walker.steps() + self.names_listed.get() <= input_limits::LIBRARY_SEARCH_STEPS,
            "the search for the container's libraries passed the limit of {} names; shorten \
             LD_LIBRARY_PATH and PYTHONPATH",
            input_limits::LIBRARY_SEARCH_STEPS
        );
        Ok(())
    }
}
