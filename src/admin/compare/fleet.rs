//! The nodes of a fleet, in groups of like hardware.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;

use super::cards::{Card, Hardware, cards_of, counterparts, hardware_of};
use super::differences::{Table, differences};
use super::facts::{self, NodeFact};
use super::report::Group;
use super::treatment;
use crate::admin::doctor::Check;
use crate::admin::snapshot::Snapshot;
use crate::host::{Host, natural_order};
use crate::phrase::counted;

/// A node is held against the hardware of only this many groups, the largest.
const MOST_KINDS: usize = 64;

/// Nodes mostly agree, so each fact is kept once, and a node has only the numbers of its facts.
#[derive(Default)]
pub(super) struct Fleet {
    numbers: HashMap<NodeFact, usize>,
    kinds: BTreeMap<Hardware, Kind>,
}

#[derive(Default)]
struct Kind {
    description: String,
    has_gpus: bool,
    /// By their cards, with the addresses that they have there.
    nodes: BTreeMap<Vec<Card>, Vec<Node>>,
    not_compared: BTreeSet<Check>,
}

struct Node {
    name: String,
    facts: Box<[usize]>,
}

impl Fleet {
    pub(super) fn add(&mut self, name: &str, mut snapshot: Snapshot) -> Result<()> {
        let (cards, mut not_run) = (cards_of(&snapshot.host), Vec::new());
        let mut facts = treatment::facts(&mut snapshot, &cards, &mut not_run)?;
        let host = &snapshot.host;
        facts.extend(facts::facts(host, &cards));
        let number_of = |fact| {
            let next = self.numbers.len();
            *self.numbers.entry(fact).or_insert(next)
        };
        let node = Node {
            name: name.to_owned(),
            facts: facts.into_iter().map(number_of).collect(),
        };
        let kind = self
            .kinds
            .entry(hardware_of(&cards))
            .or_insert_with(|| Kind {
                description: description(host),
                has_gpus: !host.gpus().is_empty(),
                ..Kind::default()
            });
        kind.not_compared.extend(not_run);
        kind.nodes.entry(cards).or_default().push(node);
        Ok(())
    }

    /// The largest first.
    pub(super) fn groups(self) -> Vec<Group> {
        let facts = BTreeMap::from_iter(self.numbers.iter().map(|(fact, &number)| (number, fact)));
        let kinds = with_strays_taken_in(self.kinds).into_iter();
        kinds.map(|kind| kind.group(&facts)).collect()
    }
}

impl Kind {
    fn size(&self) -> usize {
        self.nodes.values().map(Vec::len).sum()
    }

    fn group(self, facts: &BTreeMap<usize, &NodeFact>) -> Group {
        let mut layouts = Vec::from_iter(&self.nodes);
        layouts.sort_by_key(|(cards, nodes)| Reverse((nodes.len(), cards.len())));
        let mut usual = Vec::new();
        let positions = Vec::from_iter(
            layouts
                .iter()
                .map(|(cards, _)| counterparts(cards, &mut usual)),
        );
        let mut nodes = Vec::new();
        for ((cards, alike), positions) in layouts.into_iter().zip(&positions) {
            nodes.extend(alike.iter().map(|node| (node, cards, positions)));
        }
        nodes.sort_by_key(|(node, ..)| natural_order(&node.name));

        let mut table = Table::with_cards(&usual);
        for (node, cards, positions) in &nodes {
            let own_facts = node
                .facts
                .iter()
                .filter_map(|number| facts.get(number).copied());
            table.add(&node.name, cards, positions, own_facts);
        }
        Group {
            differences: differences(table),
            nodes: nodes.iter().map(|(node, ..)| node.name.clone()).collect(),
            hardware: self.description,
            not_compared: self.not_compared,
        }
    }
}

/// `12 RDMA devices, 8 GPUs`
fn description(host: &Host) -> String {
    let own = host
        .devices()
        .iter()
        .filter(|device| device.function.carved_from().is_none());
    format!(
        "{}, {}",
        counted(own.count(), "RDMA device"),
        counted(host.gpus().len(), "GPU")
    )
}

/// A node that has lost a card has hardware of its own, and is the very one to find. So nodes join a
/// larger group from which they differ only by some cards more or less. A few nodes may differ further.
fn with_strays_taken_in(kinds: BTreeMap<Hardware, Kind>) -> Vec<Kind> {
    let mut kinds = Vec::from_iter(
        kinds
            .into_iter()
            .map(|(cards, kind)| (cards, kind.size(), kind)),
    );
    kinds.sort_by_key(|(cards, size, _)| Reverse((*size, cards.len())));
    let mut groups: Vec<(Hardware, usize, Kind)> = Vec::new();
    for (cards, size, kind) in kinds {
        let is_home = |(usual, group_size, group): &&mut (Hardware, usize, Kind)| {
            let shared = usual.intersection(&cards).count();
            let share_most = shared * 2 > usual.union(&cards).count();
            let are_few = size <= (group_size / 4).max(1);
            // A node that has neither a NIC nor a GPU is a login node, not a GPU node that has lost all.
            let has_lost_cards = shared == cards.len() && (shared > 0 || !group.has_gpus);
            (share_most && (shared == cards.len() || shared == usual.len()))
                || (are_few && (share_most || has_lost_cards))
                || (has_lost_cards && kind.has_gpus && size < *group_size)
        };
        match groups.iter_mut().take(MOST_KINDS).find(is_home) {
            Some((_, group_size, group)) => {
                *group_size += size;
                group.nodes.extend(kind.nodes);
                group.not_compared.extend(kind.not_compared);
            }
            None => groups.push((cards, size, kind)),
        }
    }
    groups.into_iter().map(|(.., kind)| kind).collect()
}
