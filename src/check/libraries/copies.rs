//! Finding the copies of a library that a job's programs would load.

use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::python::Python;
use crate::check::image::{Loader, own_prefixes};
use crate::input_limits;
use crate::variables::Variables;

#[derive(Clone, Default)]
pub(crate) struct LibraryCopy {
    /// `None` stands for one that was not found, and may be linked into the job's program.
    pub path: Option<PathBuf>,
    /// Where the programs that load it look for other libraries, before the loader does.
    pub directories: Vec<PathBuf>,
}

pub(crate) struct Kind {
    /// Each is a name and the version of its interface.
    pub names: &'static [(&'static str, u32)],
    /// Where an installer puts it for programs with an RPATH. These count only if no other copy does.
    pub last_resorts: &'static [&'static str],
}

/// Below `site-packages`. A wheel may also bring renamed copies, in `PACKAGE.libs`.
const WHEEL_DIRECTORIES: [&str; 3] = ["nvidia/nccl/lib", "libucx/lib", "torch/lib"];
/// A torch with one of these has NCCL, though perhaps in no file of its own.
const TORCH_FOR_GPUS: [&str; 2] = ["libtorch_cuda.so", "libtorch_hip.so"];

pub(crate) struct Search<'a> {
    pub loader: Loader<'a>,
    /// The `lib` of each prefix that the job's variables name.
    own_directories: Vec<PathBuf>,
    python: Python,
    /// The libraries of the Python's packages.
    in_wheels: Vec<PathBuf>,
}

impl<'a> Search<'a> {
    pub(super) fn below(root: BorrowedFd<'a>, variables: &Variables) -> Result<Self> {
        let loader = Loader::below(root, variables)?;
        let python = Python::find(&loader.files, variables)?;
        let mut in_wheels = Vec::new();
        for packages in &python.package_directories {
            let mut directories = WHEEL_DIRECTORIES.map(str::to_owned).to_vec();
            directories.extend(
                loader
                    .files
                    .names_in(packages, |name| name.ends_with(".libs"))?,
            );
            for directory in directories.iter().map(|name| packages.join(name)) {
                let names = loader
                    .files
                    .names_in(&directory, |name| name.contains(".so"))?;
                in_wheels.extend(names.iter().map(|name| directory.join(name)));
            }
        }
        Ok(Self {
            loader,
            own_directories: own_prefixes(variables)?
                .iter()
                .map(|it| it.join("lib"))
                .collect(),
            python,
            in_wheels,
        })
    }

    /// There is always one, though perhaps without a path.
    pub(super) fn copies_of(&self, kind: &Kind) -> Result<Vec<LibraryCopy>> {
        let file_names = Vec::from_iter(
            kind.names
                .iter()
                .map(|(name, version)| format!("{name}.so.{version}")),
        );
        let mut candidates = Vec::new();
        for name in &file_names {
            let path = self.loader.find(name)?;
            candidates.push(LibraryCopy {
                path,
                ..LibraryCopy::default()
            });
        }
        let is_of_kind =
            |path: &&PathBuf| kind.names.iter().any(|(name, _)| is_copy_of(name, path));
        let mut in_wheels = Vec::from_iter(self.in_wheels.iter().filter(is_of_kind));
        // A wheel cannot hold links, so it has the same library under each of its names.
        in_wheels.dedup_by_key(|path| path.parent());
        candidates.extend(
            in_wheels
                .into_iter()
                .map(|path| LibraryCopy::beside(path, &self.python.library_directories)),
        );
        candidates.extend(copies_in(&self.own_directories, &file_names));

        let mut copies = self.existing(candidates)?;
        if copies.is_empty() {
            copies = self.existing(copies_in(kind.last_resorts, &file_names))?;
        }
        if copies.is_empty() {
            copies.push(LibraryCopy {
                path: None,
                directories: self.own_directories.clone(),
            });
        }
        Ok(copies)
    }

    pub(super) fn has_torch_for_gpus(&self) -> bool {
        self.in_wheels
            .iter()
            .any(|path| TORCH_FOR_GPUS.iter().any(|name| path.ends_with(name)))
    }

    /// Each file once.
    fn existing(&self, candidates: Vec<LibraryCopy>) -> Result<Vec<LibraryCopy>> {
        let (mut copies, mut seen) = (Vec::new(), Vec::new());
        for copy in candidates {
            if let Some(path) = &copy.path
                && copies.len() < input_limits::LIBRARIES
                && let Some(identity) = self.loader.files.identity(path)?
                && !seen.contains(&identity)
            {
                seen.push(identity);
                copies.push(copy);
            }
        }
        Ok(copies)
    }
}

impl LibraryCopy {
    /// For programs that look in its own directory, and then in `others`.
    pub(super) fn beside(path: &Path, others: &[PathBuf]) -> Self {
        let own = path.parent().map(Path::to_owned);
        Self {
            path: Some(path.to_owned()),
            directories: own.into_iter().chain(others.to_vec()).collect(),
        }
    }
}

fn copies_in(directories: &[impl AsRef<Path>], file_names: &[String]) -> Vec<LibraryCopy> {
    let mut copies = Vec::new();
    for directory in directories {
        copies.extend(
            file_names
                .iter()
                .map(|name| LibraryCopy::beside(&directory.as_ref().join(name), &[])),
        );
    }
    copies
}

/// `libucp.so.0`, or with the hash that a wheel adds, `libucp-b39b3ed9.so.0.0.0`.
fn is_copy_of(library: &str, path: &Path) -> bool {
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let suffix = file_name
        .split(".so")
        .next()
        .and_then(|stem| stem.strip_prefix(library));
    let is_hash = |text: &str| text.len() >= 8 && text.chars().all(|c| c.is_ascii_hexdigit());
    suffix.is_some_and(|it| it.is_empty() || it.strip_prefix('-').is_some_and(is_hash))
}
