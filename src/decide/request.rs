//! What a container asks for.

use std::fmt;

use crate::selection::{Scope, Selection};

#[derive(Clone, Debug)]
pub struct Request {
    pub selection: Selection,
    pub scope: Scope,
    pub origin: Origin,
    pub min_devices: usize,
    /// What Kubernetes device plugins allocated: PCI addresses and names of auxiliary devices.
    pub allocated: Vec<String>,
}

/// Where a request came from. Messages start with it, so that their reader knows what to change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Variable(&'static str),
    Cdi,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Variable(name) => name,
            Self::Cdi => "CDI",
        })
    }
}
