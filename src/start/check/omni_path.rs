//! The node that an Omni-Path card needs outside `/dev/infiniband`.

use std::os::fd::BorrowedFd;
use std::path::Path;

use anyhow::Result;

use super::image_files::ImageFiles;
use super::in_sight::InSight;
use super::wording::DEVICES_SHOWN;
use crate::host::{Device, Fact};
use crate::phrase::first_few;

/// How the name of an Omni-Path card's own node starts. It is in `/dev`, where the hook adds
/// nothing.
pub(crate) const OMNI_PATH_NODE: &str = "hfi1_";

/// This is a warning, whatever is required: verbs alone work without the node.
pub(crate) fn missing_omni_path_node(
    given: &[&Device],
    in_sight: &InSight,
) -> Result<Option<String>> {
    let mut cards = Vec::new();
    for device in given {
        if device.function.driver() == Fact::Known("hfi1") {
            cards.push(device.label());
        }
    }
    if cards.is_empty() || in_sight.has_omni_path_node {
        return Ok(None);
    }
    if let Some(root) = in_sight.root
        && has_node(root)?
    {
        return Ok(None);
    }
    Ok(Some(format!(
        "the Omni-Path card {} also needs its /dev/{OMNI_PATH_NODE}N for PSM2 and OPX, which the \
         hook does not give; pass that with --device, or mount it",
        first_few(cards, DEVICES_SHOWN)
    )))
}

fn has_node(root: BorrowedFd) -> Result<bool> {
    let is_node = |name: &str| name.starts_with(OMNI_PATH_NODE);
    let nodes = ImageFiles::below(root).names_in(Path::new("/dev"), is_node)?;
    Ok(!nodes.is_empty())
}
