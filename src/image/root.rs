//! Paths of an image, with links resolved as the container will resolve them: inside its root.

use std::cell::Cell;
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Component, Path};

use anyhow::{Result, ensure};
use nix::dir::Dir;
use nix::fcntl::{OFlag, openat, readlinkat};
use nix::libc::{S_IFDIR, S_IFLNK, S_IFMT, S_IFREG, mode_t};
use nix::sys::stat::{Mode, fstat};

use crate::limits;

/// The kernel's own limit.
const MOST_LINKS: usize = 40;
/// Each directory on the way is held open.
const DEEPEST: usize = 48;
const LOOK: OFlag = OFlag::O_PATH
    .union(OFlag::O_NOFOLLOW)
    .union(OFlag::O_CLOEXEC);

pub struct Root<'a> {
    directory: BorrowedFd<'a>,
    /// Counts every name that is looked at, so that no maze of links holds up a start.
    steps: Cell<usize>,
}

/// Where a path has led.
struct Found {
    /// The directories below the root, down to the one that holds `name`.
    directories: Vec<OwnedFd>,
    name: OsString,
    kind: mode_t,
}

impl<'a> Root<'a> {
    pub fn new(directory: BorrowedFd<'a>) -> Self {
        Self {
            directory,
            steps: Cell::new(0),
        }
    }

    pub fn has_file(&self, path: &Path) -> Result<bool> {
        Ok(self.find(path)?.is_some_and(|found| found.kind == S_IFREG))
    }

    /// The content of a regular file. Anything else is left unopened, as a device would act on it.
    pub fn read(&self, path: &Path, limit: usize) -> Result<Option<Vec<u8>>> {
        let Some(file) = self.open(path, S_IFREG)? else {
            return Ok(None);
        };
        let what = format!("the container's {}", path.display());
        limits::read(File::from(file), limit, what).map(Some)
    }

    /// The names in a directory for which `is_wanted` holds.
    pub fn names_in(&self, path: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<String>> {
        let mut names = Vec::new();
        let Some(directory) = self.open(path, S_IFDIR)? else {
            return Ok(names);
        };
        for entry in Dir::from_fd(directory)? {
            self.take_step()?;
            if let Ok(name) = entry?.file_name().to_str()
                && is_wanted(name)
            {
                names.push(name.to_owned());
            }
        }
        Ok(names)
    }

    fn open(&self, path: &Path, kind: mode_t) -> Result<Option<OwnedFd>> {
        let Some(found) = self.find(path)?.filter(|found| found.kind == kind) else {
            return Ok(None);
        };
        let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        let parent = self.last_of(&found.directories);
        let Ok(opened) = openat(parent, found.name.as_os_str(), flags, Mode::empty()) else {
            return Ok(None);
        };
        Ok((kind_of(&opened)? == kind).then_some(opened))
    }

    /// The kernel is never asked to follow a link or `..`, since either could leave the root.
    fn find(&self, path: &Path) -> Result<Option<Found>> {
        let mut directories = Vec::new();
        let mut pending = names_backwards(path);
        let mut links = 0;
        while let Some(name) = pending.pop() {
            self.take_step()?;
            if name == ".." {
                directories.pop();
                continue;
            }
            let parent = self.last_of(&directories);
            let Ok(entry) = openat(parent, name.as_os_str(), LOOK, Mode::empty()) else {
                return Ok(None);
            };
            match kind_of(&entry)? {
                S_IFLNK if links < MOST_LINKS => {
                    links += 1;
                    let target = readlinkat(&entry, "")?;
                    if Path::new(&target).is_absolute() {
                        directories.clear();
                    }
                    pending.extend(names_backwards(Path::new(&target)));
                }
                S_IFDIR if directories.len() < DEEPEST => directories.push(entry),
                kind if pending.is_empty() => {
                    return Ok(Some(Found {
                        directories,
                        name,
                        kind,
                    }));
                }
                _ => return Ok(None),
            }
        }
        Ok(Some(Found {
            directories,
            name: ".".into(),
            kind: S_IFDIR,
        }))
    }

    fn last_of<'b>(&'b self, directories: &'b [OwnedFd]) -> BorrowedFd<'b> {
        directories.last().map_or(self.directory, AsFd::as_fd)
    }

    fn take_step(&self) -> Result<()> {
        self.steps.set(self.steps.get() + 1);
        ensure!(
            self.steps.get() <= limits::LIBRARY_SEARCH_STEPS,
            "the search for the container's libraries passed the limit of {} names; shorten \
             LD_LIBRARY_PATH",
            limits::LIBRARY_SEARCH_STEPS
        );
        Ok(())
    }
}

/// Whether the `/dev` below `root` has a name that starts with `prefix`.
pub fn has_node_like(root: BorrowedFd, prefix: &str) -> Result<bool> {
    let names = Root::new(root).names_in(Path::new("/dev"), |name| name.starts_with(prefix))?;
    Ok(!names.is_empty())
}

fn kind_of(file: &OwnedFd) -> nix::Result<mode_t> {
    Ok(fstat(file)?.st_mode & S_IFMT)
}

fn names_backwards(path: &Path) -> Vec<OsString> {
    let mut names = Vec::new();
    for component in path.components().rev() {
        if matches!(component, Component::Normal(_) | Component::ParentDir) {
            names.push(component.as_os_str().to_owned());
        }
    }
    names
}
