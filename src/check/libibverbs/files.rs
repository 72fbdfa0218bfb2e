//! Looking for the files of libibverbs and its providers where the container's programs will.

use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::provider::provider_of;
use crate::check::failure::{Culprit, DEVICES_SHOWN, Failure};
use crate::check::image::{ImageFiles, Loader, own_prefixes};
use crate::host::Device;
use crate::phrase::first_few;
use crate::variables::Variables;

pub(crate) const LIBIBVERBS: &str = "libibverbs.so.1";
pub(crate) const INSTALL_RDMA_CORE: &str = "install rdma-core in the image (Debian: ibverbs-providers; \
    RHEL: libibverbs; conda: rdma-core)";
/// Beside the library, in Debian's layout as in RHEL's and conda's.
const PROVIDER_DIRECTORY: &str = "libibverbs";
/// A provider is called `libmlx5-rdmav34.so`, where the number is its ABI.
const PROVIDER_MARK: &str = "-rdmav";

pub(crate) struct LibraryFiles<'a> {
    loader: Loader<'a>,
    /// The directories whose libibverbs a program may load.
    homes: Vec<PathBuf>,
}

impl<'a> LibraryFiles<'a> {
    pub(crate) fn below(root: BorrowedFd<'a>, variables: &Variables) -> Result<Self> {
        let loader = Loader::below(root, variables)?;
        let mut copies = Vec::from_iter(loader.find(LIBIBVERBS)?);
        copies.extend(other_copies(&loader.files, variables)?);
        let homes = copies
            .iter()
            .filter_map(|path| path.parent().map(Path::to_owned));
        Ok(Self {
            loader,
            homes: homes.collect(),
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

    /// Whether libibverbs finds the provider called `name`, or with `None` any provider. It looks
    /// in its own directory for them, and then asks the loader.
    fn has_provider(&self, name: Option<&str>) -> Result<bool> {
        let prefix = name.map(|name| format!("lib{name}{PROVIDER_MARK}"));
        let is_provider = |file_name: &str| {
            file_name.starts_with(prefix.as_deref().unwrap_or("lib"))
                && file_name.contains(PROVIDER_MARK)
                && file_name.ends_with(".so")
        };
        let files = &self.loader.files;
        let own = self
            .homes
            .iter()
            .flat_map(|home| [home.join(PROVIDER_DIRECTORY), home.clone()]);
        for directory in own.chain(self.loader.directories()) {
            let names = files.names_in(&directory, is_provider)?;
            if files
                .first_of(names.iter().map(|it| directory.join(it)))?
                .is_some()
            {
                return Ok(true);
            }
        }
        let cached = self
            .loader
            .cached(prefix.as_deref().unwrap_or(PROVIDER_MARK));
        Ok(files.first_of(cached)?.is_some())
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
        own_prefixes(variables)?
            .iter()
            .map(|it| it.join("lib").join(LIBIBVERBS)),
    );
    let mut found = Vec::new();
    for path in paths {
        if path.is_absolute() && !found.contains(&path) && root.has_file(&path)? {
            found.push(path);
        }
    }
    Ok(found)
}
