//! The functions that a device plugin lists for a pod.

use std::path::Path;

use super::file_name::is_file_name;
use super::pci_address::PciAddress;

/// `id` is a PCI address, or the name of a scalable function. The answer is the same in every
/// network namespace.
pub(crate) fn is_rdma_function(id: &str) -> bool {
    let function = match PciAddress::parse(id) {
        Some(address) => format!("/sys/bus/pci/devices/{address}"),
        None if is_file_name(id) => format!("/sys/bus/auxiliary/devices/{id}"),
        None => return false,
    };
    Path::new(&function).join("infiniband_verbs").exists()
}
