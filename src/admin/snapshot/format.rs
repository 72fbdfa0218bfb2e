//! What the reader and the writer of a snapshot agree on.

use crate::host::{Listing, Node};

pub(super) const HEADER: &str = "rdma-hook snapshot";

/// Every version up to this one must stay readable.
pub(super) const VERSION: u32 = 4;

/// The last line, by which a reader knows that it has them all.
pub(super) const END: &str = "end";
pub(super) const FIRST_VERSION_WITH_END: u32 = 4;

pub(super) const LONGEST_LINE: usize = 64 * 1024;

/// The value of a field whose attribute could not be read.
pub(super) const UNREADABLE: &str = "?";

/// The words for a device that its parent does not list.
pub(super) const LISTINGS: [(&str, Listing); 3] = [
    ("held", Listing::NotListed),
    ("no-directory", Listing::NoDirectory),
    ("unreadable", Listing::Unreadable),
];

/// The values of `gid-type`, each with its RoCE version and whether it is IPv4.
pub(super) const GID_TYPES: [(&str, u8, bool); 4] = [
    ("v1-ipv4", 1, true),
    ("v1-ipv6", 1, false),
    ("v2-ipv4", 2, true),
    ("v2-ipv6", 2, false),
];

/// The mode that the kernel gives a node, which a snapshot need not state.
pub(super) fn usual_mode(node_name: &str) -> u32 {
    if Node::is_privileged_name(node_name) {
        0o600
    } else {
        0o666
    }
}

/// `None` for a text that a field may not hold.
pub(super) fn short_text(text: &str) -> Option<String> {
    let is_fit = text.len() <= 64 && !text.contains(char::is_control);
    is_fit.then(|| text.to_owned())
}
