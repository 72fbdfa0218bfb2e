//! Deciding anew when a device changes under the hook.

use std::fmt;

use anyhow::Result;

const ATTEMPTS: usize = 8;

/// A node is no longer the one that was decided on, because its function came, went or moved.
#[derive(Debug)]
pub(crate) struct HostChanged {
    node: String,
}

impl HostChanged {
    pub(crate) fn at(node: &str) -> anyhow::Error {
        Self {
            node: node.to_owned(),
        }
        .into()
    }
}

impl fmt::Display for HostChanged {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "/dev/infiniband/{} kept changing while it was being bound; start the container again",
            self.node
        )
    }
}

impl std::error::Error for HostChanged {}

/// `attempt` scans the host, decides, and carries that out. It is repeated if a node changed on the
/// way.
pub(crate) fn retry_while_host_changes<T>(attempt: impl Fn() -> Result<T>) -> Result<T> {
    for _ in 1..ATTEMPTS {
        match attempt() {
            Err(error) if error.is::<HostChanged>() => {}
            finished => return finished,
        }
    }
    attempt()
}
