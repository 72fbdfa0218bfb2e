//! Reading below a directory that is held open.

use std::os::fd::{AsFd, OwnedFd};

use nix::Result;
use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, openat, readlinkat};
use nix::libc::dev_t;
use nix::sys::stat::{FileStat, Mode, fstat, fstatat};

use crate::model::is_file_name;

pub struct Tree {
    root: OwnedFd,
    /// Set for a container's sysfs, where an image's volumes can be mounted anywhere.
    only_on: Option<dev_t>,
}

impl Tree {
    pub fn open(path: &str) -> Result<Self> {
        let root = openat(
            AT_FDCWD,
            path,
            OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC,
            Mode::empty(),
        )?;
        Ok(Self {
            root,
            only_on: None,
        })
    }

    /// A tree that follows no symlink, and gives `EXDEV` for what lies on another file system than `root`.
    pub fn confined(root: OwnedFd) -> Result<Self> {
        let only_on = Some(fstat(&root)?.st_dev);
        Ok(Self { root, only_on })
    }

    pub fn below(&self, path: &str) -> Result<Self> {
        Ok(Self {
            root: self.open_file(path, OFlag::O_PATH | OFlag::O_DIRECTORY)?,
            only_on: self.only_on,
        })
    }

    pub fn stat(&self, path: &str) -> Result<FileStat> {
        match self.only_on {
            None => fstatat(&self.root, path, AtFlags::AT_SYMLINK_NOFOLLOW),
            Some(_) => fstat(self.open_file(path, OFlag::O_PATH)?),
        }
    }

    /// An attribute, without its newline. sysfs gives all of one in a single read.
    pub fn read(&self, path: &str) -> Result<String> {
        let mut buffer = [0; 256];
        let length = nix::unistd::read(
            self.open_file(path, OFlag::O_RDONLY | OFlag::O_NONBLOCK)?,
            &mut buffer,
        )?;
        let text =
            str::from_utf8(buffer.get(..length).unwrap_or_default()).map_err(|_| Errno::EILSEQ)?;
        Ok(text.trim_end_matches('\n').to_owned())
    }

    pub fn read_link(&self, path: &str) -> Result<String> {
        readlinkat(&self.root, path)?
            .into_string()
            .map_err(|_| Errno::EILSEQ)
    }

    /// A directory's names, shorter ones first, which puts `umad2` before `umad10`.
    pub fn list(&self, path: &str) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in Dir::from_fd(self.open_file(path, OFlag::O_RDONLY | OFlag::O_DIRECTORY)?)? {
            let entry = entry?;
            names.extend(
                entry
                    .file_name()
                    .to_str()
                    .ok()
                    .filter(|name| is_file_name(name))
                    .map(str::to_owned),
            );
        }
        names.sort_unstable_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        Ok(names)
    }

    fn open_file(&self, path: &str, flags: OFlag) -> Result<OwnedFd> {
        let flags = flags | OFlag::O_CLOEXEC;
        let Some(device) = self.only_on else {
            return openat(&self.root, path, flags, Mode::empty());
        };
        let step = |directory: &dyn AsFd, name: &str, flags: OFlag| {
            let opened = openat(
                directory,
                name,
                flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC,
                Mode::empty(),
            )?;
            if fstat(&opened)?.st_dev == device {
                Ok(opened)
            } else {
                Err(Errno::EXDEV)
            }
        };
        let mut directory = step(&self.root, ".", OFlag::O_PATH)?;
        let (directories, name) = path.rsplit_once('/').unwrap_or((".", path));
        for name in directories.split('/') {
            directory = step(&directory, name, OFlag::O_PATH)?;
        }
        // Look before opening: a device or FIFO mounted here would act on being opened.
        step(&directory, name, OFlag::O_PATH)?;
        step(&directory, name, flags)
    }
}

impl AsFd for Tree {
    fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
        self.root.as_fd()
    }
}
