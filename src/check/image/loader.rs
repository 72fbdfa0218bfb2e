//! Where the container's dynamic loader looks for a library by its name.

use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::files::ImageFiles;
use super::ld_cache;
use super::search_path::{SYSTEM_PREFIXES, directories_in};
use crate::input_limits;
use crate::variables::Variables;

pub(crate) struct Loader<'a> {
    pub files: ImageFiles<'a>,
    library_path: Vec<PathBuf>,
    cache: Vec<u8>,
}

impl<'a> Loader<'a> {
    pub(crate) fn below(root: BorrowedFd<'a>, variables: &Variables) -> Result<Self> {
        let files = ImageFiles::below(root);
        let cache = files.read(Path::new("/etc/ld.so.cache"), input_limits::LOADER_CACHE)?;
        Ok(Self {
            files,
            library_path: directories_in("LD_LIBRARY_PATH", variables)?,
            cache: cache.unwrap_or_default(),
        })
    }

    pub(crate) fn find(&self, name: &str) -> Result<Option<PathBuf>> {
        let mut paths = Vec::from_iter(self.library_path.iter().map(|it| it.join(name)));
        paths.extend(self.cached(name).filter(|path| path.ends_with(name)));
        paths.extend(system_directories().iter().map(|it| it.join(name)));
        self.files.first_of(paths)
    }

    /// Those that it looks in without its cache.
    pub(crate) fn directories(&self) -> Vec<PathBuf> {
        [self.library_path.clone(), system_directories()].concat()
    }

    /// The paths that its cache has for the names that start with `prefix`.
    pub(crate) fn cached(&self, prefix: &str) -> impl Iterator<Item = PathBuf> {
        let paths = ld_cache::paths_of(&self.cache, prefix).into_iter();
        paths.take(input_limits::SEARCH_PATH).map(Path::to_owned)
    }
}

fn system_directories() -> Vec<PathBuf> {
    let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let mut directories = Vec::new();
    for prefix in SYSTEM_PREFIXES {
        for name in [&multiarch, "lib64", "lib"] {
            directories.push(Path::new(prefix).join(name));
        }
    }
    directories
}
