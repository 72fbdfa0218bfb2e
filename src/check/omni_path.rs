//! The node that an Omni-Path card needs outside `/dev/infiniband`.

use std::os::fd::BorrowedFd;
use std::path::Path;

use super::failure::DEVICES_SHOWN;
use super::image::ImageFiles;
use crate::host::{Device, Fact};
use crate::phrase::first_few;

/// This is a warning, whatever is required: verbs alone work without the node.
pub(crate) fn missing_omni_path_node(
    devices: &[&Device],
    root: Option<BorrowedFd>,
) -> Option<String> {
    let mut cards = Vec::new();
    for device in devices {
        if device.function.driver() == Fact::Known("hfi1") {
            cards.push(device.label());
        }
    }
    if cards.is_empty() || root.is_some_and(has_node) {
        return None;
    }
    Some(format!(
        "the Omni-Path card {} also needs its /dev/hfi1_N for PSM2 and OPX, which the \
         hook does not give; pass that with --device, or mount it",
        first_few(cards, DEVICES_SHOWN)
    ))
}

fn has_node(root: BorrowedFd) -> bool {
    let is_node = |name: &str| name.starts_with("hfi1_");
    let nodes = ImageFiles::below(root).names_in(Path::new("/dev"), is_node);
    nodes.is_ok_and(|nodes| !nodes.is_empty())
}
