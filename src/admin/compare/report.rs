//! What `compare` has found, as text and as JSON.

use std::collections::BTreeSet;

use serde::Serialize;

use super::facts::DEVICE;
use crate::admin::doctor::Check;
use crate::phrase::{counted, first_few, joined, printable};

/// For each group. The JSON has them all.
const DIFFERENCES_SHOWN: usize = 40;

#[derive(Serialize)]
pub(super) struct Report {
    pub ok: bool,
    groups: Vec<Group>,
    unread: Vec<Unread>,
}

#[derive(Serialize)]
pub(super) struct Group {
    pub hardware: String,
    pub nodes: Vec<String>,
    pub differences: Vec<Difference>,
    /// The checks that some of its snapshots cannot answer, since they are not root's.
    pub not_compared: BTreeSet<Check>,
}

#[derive(Serialize)]
pub(super) struct Difference {
    /// Empty for a fact of the node itself.
    pub devices: Vec<String>,
    pub fact: String,
    pub usual: String,
    pub odd: String,
    /// Those that have the odd value.
    pub nodes: Vec<String>,
    /// As many nodes have the one value as the other, so neither is usual.
    #[serde(rename = "tie")]
    pub is_tie: bool,
}

#[derive(Serialize)]
pub(super) struct Unread {
    pub node: String,
    pub error: String,
}

impl Report {
    pub(super) fn new(groups: Vec<Group>, unread: Vec<Unread>) -> Self {
        let agrees = |group: &Group| group.nodes.len() > 1 && group.differences.is_empty();
        let ok = unread.is_empty() && groups.iter().all(agrees);
        Self { ok, groups, unread }
    }

    pub(super) fn text(&self) -> String {
        let mut lines = Vec::from_iter(
            self.unread
                .iter()
                .map(|it| format!("not compared: {}", it.error)),
        );
        for Group {
            hardware,
            nodes,
            differences,
            not_compared,
        } in &self.groups
        {
            lines.push(format!(
                "{} with {hardware}: {}",
                counted(nodes.len(), "node"),
                first_few(nodes, 3)
            ));
            lines.extend(
                differences
                    .iter()
                    .take(DIFFERENCES_SHOWN)
                    .map(Difference::line),
            );
            match differences.len().saturating_sub(DIFFERENCES_SHOWN) {
                _ if nodes.len() == 1 => {
                    lines.push("  not compared: no other node has this hardware".to_owned())
                }
                _ if differences.is_empty() => lines.push("  no difference".to_owned()),
                0 => {}
                more => lines.push(format!("  and {more} more, which --json shows")),
            }
            if nodes.len() > 1 && !not_compared.is_empty() {
                lines.push(format!(
                    "  left out, as only root's snapshots tell: {}",
                    joined(not_compared, ", ")
                ));
            }
        }
        lines.iter().map(|line| printable(line) + "\n").collect()
    }
}

impl Difference {
    /// `  node7: rate of 0000:18:00.0 (mlx5_0): 100 Gb/s, usually 400 Gb/s`
    fn line(&self) -> String {
        let Self {
            devices,
            fact,
            usual,
            odd,
            nodes,
            is_tie,
        } = self;
        let others = if *is_tie {
            format!("but {usual} on as many other nodes")
        } else {
            format!("usually {usual}")
        };
        let of = if devices.is_empty() {
            ""
        } else if fact == DEVICE {
            " "
        } else {
            " of "
        };
        format!(
            "  {}: {fact}{of}{}: {odd}, {others}",
            first_few(nodes, 8),
            first_few(devices, 3)
        )
    }
}
