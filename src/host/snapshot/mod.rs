//! A host's RDMA layout as text. `docs/snapshot.md` describes the format.

mod fields;
mod files;
mod gpus;
mod guids;
mod parse;
mod write;

use std::path::Path;

use anyhow::{Context, Result};

use super::status::Listing;
use super::{Host, Node};
use crate::limits;
pub use files::Files;
pub use guids::GuidReplacements;
pub use parse::parse;
pub use write::write;

const HEADER: &str = "rdma-hook snapshot";
/// Every version up to this one must stay readable.
const VERSION: u32 = 2;

/// The value of a field whose attribute could not be read.
const UNREADABLE: &str = "?";

/// The words for a device that its parent does not list.
const LISTINGS: [(&str, Listing); 3] = [
    ("held", Listing::NotListed),
    ("no-directory", Listing::NoDirectory),
    ("unreadable", Listing::Unreadable),
];

pub fn load(path: &Path) -> Result<Host> {
    let bytes = limits::read_file(path, limits::SNAPSHOT)?;
    parse(limits::text(&bytes, path)?).with_context(|| path.display().to_string())
}

/// The mode that the kernel gives a node, which a snapshot need not state.
fn usual_mode(node_name: &str) -> u32 {
    if Node::is_privileged_name(node_name) {
        0o600
    } else {
        0o666
    }
}
