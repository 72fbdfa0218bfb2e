//! Looking for the files of libibverbs and its providers where the container's programs will.

use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::ld_cache;
use super::provider::provider_of;
use crate::check::failure::{Culprit, DEVICES_SHOWN, Failure};
use crate::check::image_files::ImageFiles;
use crate::host::Device;
use crate::input_limits;
use crate::phrase::first_few;
use crate::variables::Variables;

pub(crate) const LIBIBVERBS: &str = "libibverbs.so.1";
pub(crate) const INSTALL_RDMA_CORE: &str = "install rdma-core in the image (Debian: ibverbs-providers; \
    RHEL: libibverbs; conda: rdma-core)";
/// Beside the library, in Debian's layout as in RHEL's and conda's.
const PROVIDER_DIRECTORY: &str = "libibverbs";
/// A provider is called `libmlx5-rdmav34.so`, where the number is its ABI.
const PROVIDER_MARK: &str = "-rdmav";
const USUAL_PREFIXES: [&str; 3] = ["/", "/usr", "/usr/local"];

pub(crate) struct LibraryFiles<'a> {
    root: ImageFiles<'a>,
    cache: Vec<u8>,
    /// Where the dynamic loader looks for a library by its name, in order.
    directories: Vec<PathBuf>,
    /// The directories whose libibverbs a program may load.
    homes: Vec<PathBuf>,
}

impl<'a> LibraryFiles<'a> {
    pub(crate) fn below(root: BorrowedFd<'a>, variables: &Variables) -> Result<Self> {
        let root = ImageFiles::below(root);
        let cache = root.read(Path::new("/etc/ld.so.cache"), input_limits::LOADER_CACHE)?;
        let cache = cache.unwrap_or_default();

        let mut directories = directories_in("LD_LIBRARY_PATH", variables)?;
        for library in ld_cache::paths_of(&cache, LIBIBVERBS)
            .iter()
            .take(input_limits::SEARCH_PATH)
        {
            directories.extend(library.parent().map(Path::to_owned));
        }
        directories.extend(usual_directories());

        let mut homes = Vec::new();
        for directory in &directories {
            if root.has_file(&directory.join(LIBIBVERBS))? {
                homes.push(directory.clone());
                break;
            }
        }
        let others = other_copies(&root, variables)?;
        homes.extend(
            others
                .iter()
                .filter_map(|path| Some(path.parent()?.to_owned())),
        );
        Ok(Self {
            root,
            cache,
            directories,
            homes,
        })
    }

    pub(crate) fn what_is_missing(&self, devices: &[&Device]) -> Result<Option<Failure>> {
        let Some(libibverbs) = self.libibverbs() else {
            return Ok(Some(no_library(devices)));
        };
        let mut by_provider: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for device in devices {
            by_provider
                .entry(provider_of(device))
                .or_default()
                .push(device);
        }
        let mut faults = Vec::new();
        for (provider, devices) in by_provider {
            if !self.has_provider(provider)? {
                faults.push(format!(
                    "the container's {} has no provider lib{}-rdmav*.so for {}",
                    libibverbs.display(),
                    provider.unwrap_or("*"),
                    first_few(devices.iter().map(|device| device.label()), DEVICES_SHOWN)
                ));
            }
        }
        Ok(Culprit::Job.for_faults(&faults, INSTALL_RDMA_CORE))
    }

    /// The path of the libibverbs that programs load.
    pub(crate) fn libibverbs(&self) -> Option<PathBuf> {
        Some(self.homes.first()?.join(LIBIBVERBS))
    }

    /// Whether the loader, or a program that looks in `also_in`, finds a library of this name.
    pub(crate) fn has_library(&self, name: &str, also_in: &[&str]) -> Result<bool> {
        let directories = self
            .directories
            .iter()
            .chain(&self.homes)
            .map(PathBuf::as_path);
        for directory in directories.chain(also_in.iter().map(Path::new)) {
            if self.root.has_file(&directory.join(name))? {
                return Ok(true);
            }
        }
        Ok(!ld_cache::paths_of(&self.cache, name).is_empty())
    }

    /// Whether libibverbs finds the provider called `name`, or with `None` any provider. It looks
    /// in its own directory for them, and then asks the loader.
    fn has_provider(&self, name: Option<&str>) -> Result<bool> {
        let prefix = name.map(|name| format!("lib{name}{PROVIDER_MARK}"));
        let is_provider = |file_name: &str| {
            file_name.starts_with(prefix.as_deref().unwrap_or("lib"))
                && file_name.contains(PROVIDER_MARK)
                && file_name.ends_with(".so")
        };
        let own = self.homes.iter().map(|home| home.join(PROVIDER_DIRECTORY));
        for directory in own.chain(self.directories.iter().cloned()) {
            for file_name in self.root.names_in(&directory, is_provider)? {
                if self.root.has_file(&directory.join(file_name))? {
                    return Ok(true);
                }
            }
        }
        for path in ld_cache::paths_of(&self.cache, prefix.as_deref().unwrap_or(PROVIDER_MARK)) {
            if self.root.has_file(path)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

pub(crate) fn no_library(devices: &[&Device]) -> Failure {
    let labels = first_few(devices.iter().map(|device| device.label()), DEVICES_SHOWN);
    let purpose = if devices.is_empty() { "" } else { " for " };
    Culprit::Job.because(format!(
        "the container has no {LIBIBVERBS}{purpose}{labels}; {INSTALL_RDMA_CORE}, or add its directory to LD_LIBRARY_PATH"
    ))
}

/// The copies of libibverbs that some programs load in the place of the loader's choice.
pub(crate) fn other_copies(root: &ImageFiles, variables: &Variables) -> Result<Vec<PathBuf>> {
    let mut paths = vec![PathBuf::from(variables.value("NCCL_IBVERBS_LIB"))];
    paths.extend(
        conda_directories(variables)?
            .iter()
            .map(|it| it.join(LIBIBVERBS)),
    );
    let mut found = Vec::new();
    for path in paths {
        if path.is_absolute() && !found.contains(&path) && root.has_file(&path)? {
            found.push(path);
        }
    }
    Ok(found)
}

fn usual_directories() -> Vec<PathBuf> {
    let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let mut directories = Vec::new();
    for prefix in USUAL_PREFIXES {
        for name in [&multiarch, "lib64", "lib"] {
            directories.push(Path::new(prefix).join(name));
        }
    }
    directories
}

/// conda's programs need no variable: each looks in the `lib` beside its own `bin`.
fn conda_directories(variables: &Variables) -> Result<Vec<PathBuf>> {
    let mut prefixes = directories_in("CONDA_PREFIX", variables)?;
    for bin in directories_in("PATH", variables)? {
        prefixes.extend(bin.parent().map(Path::to_owned));
    }
    prefixes.retain(|prefix| !USUAL_PREFIXES.map(Path::new).contains(&prefix.as_path()));
    Ok(prefixes.iter().map(|prefix| prefix.join("lib")).collect())
}

/// A relative entry depends on a program's working directory, and is passed over.
fn directories_in(variable: &str, variables: &Variables) -> Result<Vec<PathBuf>> {
    let entries = variables.value(variable).split([':', ';']);
    let absolute = entries.filter(|entry| entry.starts_with('/'));
    let directories: Vec<_> = absolute
        .take(input_limits::SEARCH_PATH + 1)
        .map(PathBuf::from)
        .collect();
    ensure!(
        directories.len() <= input_limits::SEARCH_PATH,
        "the container's {variable} has more than the limit of {} directories; shorten it",
        input_limits::SEARCH_PATH
    );
    Ok(directories)
}
