//! The one way to open a path below a directory that an image can shape. The path is walked one
//! name at a time, and the kernel is never asked to follow a link or `..`, since either could leave
//! that directory.

use std::cell::Cell;
use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Component, Path};

use nix::Result;
use nix::errno::Errno;
use nix::fcntl::{OFlag, openat, readlinkat};
use nix::libc::{S_IFDIR, S_IFLNK, S_IFMT, dev_t, mode_t};
use nix::sys::stat::{FileStat, Mode, fstat};

/// The kernel's own limit.
const MOST_LINKS: usize = 40;
/// Each directory on the way is held open.
const DEEPEST: usize = 48;

/// What a walk does about links and mounts. A link that is not followed is no directory, and gives
/// `ENOTDIR` on the way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rule {
    NoLinks,
    /// What lies on another file system than this one gives `EXDEV`.
    NoLinksOrMounts(dev_t),
    /// Links lead where they will lead for the container, whose root the walk must start at.
    LinksStayInside,
}

pub(crate) struct Walker<'a> {
    root: BorrowedFd<'a>,
    rule: Rule,
    steps: Cell<usize>,
}

/// Where a path has led. Nothing is opened yet, as a device or a FIFO would act on that.
pub(crate) struct Found<'a> {
    root: BorrowedFd<'a>,
    /// The directories below the root, down to the one that holds `name`.
    directories: Vec<OwnedFd>,
    name: OsString,
    /// A descriptor that only marks the place.
    pub place: OwnedFd,
    pub status: FileStat,
}

impl<'a> Walker<'a> {
    pub(crate) fn new(root: BorrowedFd<'a>, rule: Rule) -> Self {
        let steps = Cell::new(0);
        Self { root, rule, steps }
    }

    /// How many names it has looked at so far.
    pub(crate) fn steps(&self) -> usize {
        self.steps.get()
    }

    pub(crate) fn directory(&self, path: impl AsRef<Path>) -> Result<OwnedFd> {
        let found = self.find(path)?;
        if found.kind() != S_IFDIR {
            return Err(Errno::ENOTDIR);
        }
        Ok(found.place)
    }

    pub(crate) fn find(&self, path: impl AsRef<Path>) -> Result<Found<'a>> {
        let mut directories: Vec<OwnedFd> = Vec::new();
        let mut pending = names_backwards(path.as_ref());
        let mut links = 0;
        loop {
            // A path that has no last name, such as `/` or `a/..`, ends at a directory itself.
            let name = pending.pop().unwrap_or_else(|| ".".into());
            self.steps.set(self.steps.get() + 1);
            if name == ".." {
                directories.pop();
                continue;
            }
            let parent = directories.last().map_or(self.root, AsFd::as_fd);
            let (place, status) = self.look_at(parent, &name)?;
            match status.st_mode & S_IFMT {
                S_IFLNK if self.rule == Rule::LinksStayInside && links < MOST_LINKS => {
                    links += 1;
                    let target = readlinkat(&place, "")?;
                    if Path::new(&target).is_absolute() {
                        directories.clear();
                    }
                    pending.extend(names_backwards(Path::new(&target)));
                }
                _ if pending.is_empty() => {
                    return Ok(Found {
                        root: self.root,
                        directories,
                        name,
                        place,
                        status,
                    });
                }
                S_IFDIR if directories.len() < DEEPEST => directories.push(place),
                _ => return Err(Errno::ENOTDIR),
            }
        }
    }

    fn look_at(&self, parent: BorrowedFd, name: &OsString) -> Result<(OwnedFd, FileStat)> {
        let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let place = openat(parent, name.as_os_str(), flags, Mode::empty())?;
        let status = fstat(&place)?;
        match self.rule {
            Rule::NoLinksOrMounts(file_system) if status.st_dev != file_system => Err(Errno::EXDEV),
            _ => Ok((place, status)),
        }
    }
}

impl Found<'_> {
    /// One of the `S_IF*` constants.
    pub(crate) fn kind(&self) -> mode_t {
        self.status.st_mode & S_IFMT
    }

    /// Opens it for reading. `ESTALE` says that the name has come to mean another file.
    pub(crate) fn open(&self) -> Result<OwnedFd> {
        let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        let parent = self.directories.last().map_or(self.root, AsFd::as_fd);
        let opened = openat(parent, self.name.as_os_str(), flags, Mode::empty())?;
        if !is_same_file(&fstat(&opened)?, &self.status) {
            return Err(Errno::ESTALE);
        }
        Ok(opened)
    }
}

pub(crate) fn is_same_file(a: &FileStat, b: &FileStat) -> bool {
    (a.st_dev, a.st_ino) == (b.st_dev, b.st_ino)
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
