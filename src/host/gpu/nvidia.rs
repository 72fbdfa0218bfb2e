//! What NVIDIA's driver shows in `/proc`, and what NVIDIA's container hook makes of that.

use std::path::Path;

use nix::sys::stat::{fstat, stat};
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};

use super::number_after;
use crate::host::directory::Directory;
use crate::host::{PciAddress, Source};
use crate::limits;

pub const PROC_DIRECTORY: &str = "/proc/driver/nvidia";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Information {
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
    pub fn text(&self) -> String {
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
pub fn listed(source: &Source) -> Option<Vec<PciAddress>> {
    if !source.is_live() {
        return None;
    }
    Some(addresses_in(&Directory::open(PROC_DIRECTORY).ok()?))
}

pub fn read_information(source: &Source, gpu: PciAddress) -> Option<Information> {
    if !source.is_live() {
        return None;
    }
    let path = format!("{PROC_DIRECTORY}/gpus/{gpu}/information");
    let bytes = limits::read_file(Path::new(&path), limits::PROC_FILE).ok()?;
    Some(Information::parse(&String::from_utf8_lossy(&bytes)))
}

/// NVIDIA's hook covers the directory, and binds only the selected GPUs into it.
pub fn selected_in(source: &Source, rootfs: &Path) -> Option<Vec<PciAddress>> {
    if !source.is_live() {
        return None;
    }
    let shown = Directory::open(rootfs.join(PROC_DIRECTORY.trim_start_matches('/'))).ok()?;
    let descriptor = shown.descriptor().ok()?;
    let (own, hosts) = (fstat(descriptor).ok()?, stat(PROC_DIRECTORY).ok()?);
    let is_uncovered = (own.st_dev, own.st_ino) == (hosts.st_dev, hosts.st_ino)
        || fstatfs(descriptor).ok()?.filesystem_type() == PROC_SUPER_MAGIC;
    (!is_uncovered).then(|| addresses_in(&shown))
}

pub fn denied_minors(source: &Source) -> Vec<u32> {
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
