//! Reading below a directory that is held open.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use nix::Result;
use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, openat, readlinkat};
use nix::libc::dev_t;
use nix::sys::stat::{FileStat, Mode, fstat, fstatat};

use super::file_name::{is_file_name, natural_order};
use crate::container_path::{Rule, Walker};

/// The default is a directory with nothing in it.
#[derive(Debug, Default)]
pub(crate) struct Directory {
    root: Option<OwnedFd>,
    /// The one file system that may be read. It is set for a container's sysfs, where an image's
    /// volumes can be mounted anywhere.
    only_on: Option<dev_t>,
}

impl Directory {
    pub(crate) fn open(path: impl AsRef<Path>) -> Result<Self> {
        let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
        Ok(Self {
            root: Some(openat(AT_FDCWD, path.as_ref(), flags, Mode::empty())?),
            only_on: None,
        })
    }

    /// A directory that follows no symlink, and gives `EXDEV` for what lies on another file system.
    pub(crate) fn confined(root: OwnedFd) -> Result<Self> {
        Ok(Self {
            only_on: Some(fstat(&root)?.st_dev),
            root: Some(root),
        })
    }

    pub(crate) fn descriptor(&self) -> Result<BorrowedFd<'_>> {
        self.root.as_ref().map(AsFd::as_fd).ok_or(Errno::ENOENT)
    }

    pub(crate) fn below(&self, path: &str) -> Result<Self> {
        Ok(Self {
            root: Some(self.open_file(path, OFlag::O_PATH | OFlag::O_DIRECTORY)?),
            only_on: self.only_on,
        })
    }

    pub(crate) fn stat(&self, path: &str) -> Result<FileStat> {
        match self.only_on {
            None => fstatat(self.descriptor()?, path, AtFlags::AT_SYMLINK_NOFOLLOW),
            Some(_) => fstat(self.open_file(path, OFlag::O_PATH)?),
        }
    }

    /// An attribute, without its newline. sysfs gives all of one in a single read.
    pub(crate) fn read(&self, path: &str) -> Result<String> {
        let file = self.open_file(path, OFlag::O_RDONLY | OFlag::O_NONBLOCK)?;
        let mut buffer = [0; 256];
        let length = nix::unistd::read(file, &mut buffer)?;
        let bytes = buffer.get(..length).unwrap_or_default();
        let text = str::from_utf8(bytes).map_err(|_| Errno::EILSEQ)?;
        Ok(text.trim_end_matches('\n').to_owned())
    }

    /// A longer attribute, or a binary one. None has more than 32 KiB.
    pub(crate) fn read_whole(&self, path: &str) -> Result<Vec<u8>> {
        let file = File::from(self.open_file(path, OFlag::O_RDONLY | OFlag::O_NONBLOCK)?);
        let mut bytes = Vec::new();
        let read = file.take(32 * 1024).read_to_end(&mut bytes);
        // Some cards fail a read past the end of their data.
        if read.is_err() && bytes.is_empty() {
            return Err(Errno::EIO);
        }
        Ok(bytes)
    }

    /// Opens a device for reading and writing, and closes it again.
    pub(crate) fn try_to_open(&self, path: &str) -> Result<()> {
        self.open_file(path, OFlag::O_RDWR | OFlag::O_NONBLOCK | OFlag::O_NOCTTY)
            .map(drop)
    }

    pub(crate) fn read_link(&self, path: &str) -> Result<String> {
        let target = readlinkat(self.descriptor()?, path)?;
        target.into_string().map_err(|_| Errno::EILSEQ)
    }

    /// A directory's names, shorter ones first, which puts `umad2` before `umad10`.
    pub(crate) fn list(&self, path: &str) -> Result<Vec<String>> {
        let mut names = Vec::new();
        self.for_each_name(path, |name| names.push(name.to_owned()))?;
        names.sort_unstable_by(|a, b| natural_order(a).cmp(&natural_order(b)));
        Ok(names)
    }

    /// Like `list`, in no order and without keeping the names, for directories that can be large.
    pub(crate) fn for_each_name(&self, path: &str, mut visit: impl FnMut(&str)) -> Result<()> {
        let directory = self.open_file(path, OFlag::O_RDONLY | OFlag::O_DIRECTORY)?;
        for entry in Dir::from_fd(directory)? {
            if let Ok(name) = entry?.file_name().to_str()
                && is_file_name(name)
            {
                visit(name);
            }
        }
        Ok(())
    }

    fn open_file(&self, path: &str, flags: OFlag) -> Result<OwnedFd> {
        let root = self.descriptor()?;
        let Some(file_system) = self.only_on else {
            return openat(root, path, flags | OFlag::O_CLOEXEC, Mode::empty());
        };
        let found = Walker::new(root, Rule::NoLinksOrMounts(file_system)).find(path)?;
        if flags.contains(OFlag::O_PATH) {
            Ok(found.place)
        } else {
            found.open()
        }
    }
}
