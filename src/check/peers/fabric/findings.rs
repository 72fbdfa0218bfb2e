//! What a look at the fabric has found.

use std::collections::BTreeSet;

use serde::Serialize;

use super::layout::{Fabric, PortId};
use crate::phrase::first_few;

pub(super) const NAMES_SHOWN: usize = 4;

#[derive(Default)]
pub(crate) struct Findings {
    pub failures: Vec<Failure>,
    pub warnings: Vec<String>,
    pub ports_tried: usize,
    pub ports_that_carried: usize,
    /// In Mb/s, the best that each port has sent.
    pub speeds: Vec<(PortId, u32)>,
}

#[derive(Debug)]
pub(crate) struct Failure {
    pub blame: Blame,
    pub nodes: BTreeSet<usize>,
    pub ports: Vec<PortId>,
    /// Whom or what it concerns.
    pub subject: String,
    /// With the remedy.
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Blame {
    /// Each of its nodes.
    Node,
    Job,
    /// The evidence singles out no node.
    Unknown,
}

impl Failure {
    pub(super) fn of_ports(blame: Blame, ports: &[PortId], fabric: &Fabric, cause: String) -> Self {
        let rail = ports
            .first()
            .map(|it| fabric.port(*it).seat.rail)
            .unwrap_or_default();
        Self {
            blame,
            nodes: ports.iter().map(|it| fabric.port(*it).node).collect(),
            ports: ports.to_vec(),
            subject: format!("{} (rail {rail})", labels(ports, fabric)),
            cause,
        }
    }
}

/// `gpu1 mlx5_0, gpu2 mlx5_0 and 5 more`
pub(super) fn labels(ports: &[PortId], fabric: &Fabric) -> String {
    first_few(ports.iter().map(|it| fabric.label(*it)), NAMES_SHOWN)
}

/// `2.5`, or `400`
pub(crate) fn gigabits(megabits: u32) -> f64 {
    f64::from(megabits) / 1000.0
}
