//! What NVIDIA's driver shows in `/proc`, and what NVIDIA's container hook makes of that.

use std::path::Path;

use nix::sys::stat::{fstat, stat};
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};

use crate::container_path::{Rule, Walker, is_same_file};
use crate::host::directory::Directory;
use crate::host::file_name::number_after;
use crate::host::pci_address::PciAddress;
use crate::host::source::Source;
use crate::input_limits;

pub(crate) const NVIDIA_DIRECTORY: &str = "/proc/driver/nvidia";

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Information {
    /// The N of its `/dev/nvidiaN`, which need not be its index.
    pub minor: Option<u32>,
    /// `GPU-…`
    pub uuid: Option<String>,
}

impl Information {
    fn parse(text: &str) -> Self {
        let mut information = Self::default();
        for (key, value) in text.lines().filter_map(|line| line.split_once(':')) {
            match (key.trim(), value.trim()) {
                ("Device Minor", minor) => information.minor = minor.parse().ok(),
                // Until a GPU has been used, its digits are question marks.
                ("GPU UUID", uuid) if !uuid.contains('?') => {
                    information.uuid = Some(uuid.to_owned())
                }
                _ => {}
            }
        }
        information
    }

    /// The lines that `parse` reads, for a replay.
    pub(crate) fn text(&self) -> String {
        let mut text = String::new();
        if let Some(uuid) = &self.uuid {
            text += &format!("GPU UUID: \t {uuid}\n");
        }
        if let Some(minor) = self.minor {
            text += &format!("Device Minor: \t {minor}\n");
        }
        text
    }
}

/// `None` while the driver is not loaded.
pub(crate) fn listed(source: &Source) -> Option<Vec<PciAddress>> {
    if !source.is_live() {
        return None;
    }
    Some(addresses_in(&Directory::open(NVIDIA_DIRECTORY).ok()?))
}

pub(crate) fn read_information(source: &Source, gpu: PciAddress) -> Option<Information> {
    if !source.is_live() {
        return None;
    }
    let path = format!("{NVIDIA_DIRECTORY}/gpus/{gpu}/information");
    let text = input_limits::read_lossy(path, input_limits::PROC_FILE)?;
    Some(Information::parse(&text))
}

/// NVIDIA's hook covers the directory, and binds only the selected GPUs into it.
pub(crate) fn selected_in(source: &Source, rootfs: &Path) -> Option<Vec<PciAddress>> {
    if !source.is_live() {
        return None;
    }
    let root = Directory::open(rootfs).ok()?;
    let walker = Walker::new(root.descriptor().ok()?, Rule::NoLinks);
    let shown = Directory::confined(walker.directory(NVIDIA_DIRECTORY).ok()?).ok()?;
    let descriptor = shown.descriptor().ok()?;
    let (own, hosts) = (fstat(descriptor).ok()?, stat(NVIDIA_DIRECTORY).ok()?);
    let is_uncovered = is_same_file(&own, &hosts)
        || fstatfs(descriptor).ok()?.filesystem_type() == PROC_SUPER_MAGIC;
    (!is_uncovered).then(|| addresses_in(&shown))
}

pub(crate) fn denied_minors(source: &Source) -> Vec<u32> {
    let mut denied = Vec::new();
    let _ = source.dev.for_each_name(".", |name| {
        if let Some(minor) = number_after("nvidia", name)
            && source.is_denied(&format!("/dev/{name}"))
        {
            denied.push(minor);
        }
    });
    denied
}

fn addresses_in(driver: &Directory) -> Vec<PciAddress> {
    let names = driver.list("gpus").unwrap_or_default();
    names
        .iter()
        .filter_map(|name| PciAddress::parse(name))
        .collect()
}
