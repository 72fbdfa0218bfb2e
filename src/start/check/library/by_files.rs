//! `library` where no code of the image may run: whether the files are there.

use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;

use anyhow::Result;

use super::loader::Loader;
use super::provider::provider_of;
use crate::host::Device;
use crate::phrase::first_few;
use crate::start::check::wording::{DEVICES_SHOWN, with_remedy};
use crate::start::request::Variables;

pub(crate) fn missing_files(
    given: &[&Device],
    root: BorrowedFd,
    variables: &Variables,
) -> Result<Option<String>> {
    let loader = Loader::of(root, variables)?;
    let Some(libibverbs) = loader.libibverbs() else {
        return Ok(Some(no_library(given)));
    };
    let mut by_provider: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for device in given {
        let devices = by_provider.entry(provider_of(device)).or_default();
        devices.push(device);
    }
    let mut faults = Vec::new();
    for (provider, devices) in by_provider {
        if !loader.has_provider(provider)? {
            faults.push(format!(
                "the container's {} has no provider lib{}-rdmav*.so for {}",
                libibverbs.display(),
                provider.unwrap_or("*"),
                first_few(devices.iter().map(|device| device.label()), DEVICES_SHOWN)
            ));
        }
    }
    Ok(with_remedy(&faults, INSTALL_RDMA_CORE))
}

pub(crate) const INSTALL_RDMA_CORE: &str = "install rdma-core in the image (Debian: ibverbs-providers; \
    RHEL: libibverbs; conda: rdma-core)";

pub(crate) fn no_library(given: &[&Device]) -> String {
    let labels = first_few(given.iter().map(|device| device.label()), DEVICES_SHOWN);
    let purpose = if given.is_empty() { "" } else { " for " };
    format!(
        "the container has no libibverbs.so.1{purpose}{labels}; {INSTALL_RDMA_CORE}, or add its \
         directory to LD_LIBRARY_PATH"
    )
}
