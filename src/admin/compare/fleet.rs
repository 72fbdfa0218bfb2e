//! The nodes of a fleet, in groups of like hardware, and how those of each group differ.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::facts::{DEVICE, NodeFact, facts, hardware};
use super::report::{Difference, Group};
use crate::host::{Host, natural_order};
use crate::phrase::counted;

const MISSING: &str = "missing";
/// A node is held against the hardware of only this many groups, the largest.
const MOST_KINDS: usize = 64;

/// Nodes mostly agree, so each fact is kept once, and a node has only the numbers of its facts.
#[derive(Default)]
pub(super) struct Fleet {
    numbers: HashMap<NodeFact, usize>,
    kinds: BTreeMap<BTreeSet<String>, Kind>,
}

#[derive(Default)]
struct Kind {
    description: String,
    has_gpus: bool,
    nodes: Vec<Node>,
}

struct Node {
    name: String,
    facts: Box<[usize]>,
}

impl Fleet {
    pub(super) fn add(&mut self, name: String, host: &Host) {
        let number_of = |fact| {
            let next = self.numbers.len();
            *self.numbers.entry(fact).or_insert(next)
        };
        let facts = facts(host).into_iter().map(number_of).collect();
        let kind = self.kinds.entry(hardware(host)).or_insert_with(|| Kind {
            description: description(host),
            has_gpus: !host.gpus().is_empty(),
            nodes: Vec::new(),
        });
        kind.nodes.push(Node { name, facts });
    }

    /// The largest first.
    pub(super) fn groups(self) -> Vec<Group> {
        let facts = BTreeMap::from_iter(self.numbers.iter().map(|(fact, &number)| (number, fact)));
        let group = |mut kind: Kind| {
            kind.nodes
                .sort_by(|a, b| natural_order(&a.name).cmp(&natural_order(&b.name)));
            Group {
                differences: differences(&kind.nodes, &facts),
                hardware: kind.description,
                nodes: kind.nodes.into_iter().map(|node| node.name).collect(),
            }
        };
        with_strays_taken_in(self.kinds)
            .into_iter()
            .map(group)
            .collect()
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
fn with_strays_taken_in(kinds: BTreeMap<BTreeSet<String>, Kind>) -> Vec<Kind> {
    let mut kinds = Vec::from_iter(kinds);
    kinds.sort_by_key(|(cards, kind)| Reverse((kind.nodes.len(), cards.len())));
    let mut groups: Vec<(BTreeSet<String>, Kind)> = Vec::new();
    for (cards, kind) in kinds {
        let is_home = |(usual, group): &&mut (BTreeSet<String>, Kind)| {
            let shared = usual.intersection(&cards).count();
            let share_most = shared * 2 > usual.union(&cards).count();
            let are_few = kind.nodes.len() <= (group.nodes.len() / 4).max(1);
            // A node that has neither a NIC nor a GPU is a login node, not a GPU node that has lost all.
            let has_lost_cards = shared == cards.len() && (shared > 0 || !group.has_gpus);
            (share_most && (shared == cards.len() || shared == usual.len()))
                || (are_few && (share_most || has_lost_cards))
        };
        match groups.iter_mut().take(MOST_KINDS).find(is_home) {
            Some((_, group)) => group.nodes.extend(kind.nodes),
            None => groups.push((cards, kind)),
        }
    }
    groups.into_iter().map(|(_, kind)| kind).collect()
}

/// What the same nodes have in the same way on several devices is one difference.
fn differences(nodes: &[Node], facts: &BTreeMap<usize, &NodeFact>) -> Vec<Difference> {
    let mut holders = BTreeMap::<usize, Vec<usize>>::new();
    for (position, node) in nodes.iter().enumerate() {
        for &number in &node.facts {
            holders.entry(number).or_default().push(position);
        }
    }
    let mut values = BTreeMap::<(&str, &str), Vec<(&str, Vec<usize>)>>::new();
    for (fact, holders) in holders
        .into_iter()
        .filter_map(|(number, holders)| Some((facts.get(&number)?, holders)))
    {
        values
            .entry((&fact.subject, fact.what))
            .or_default()
            .push((&fact.value, holders));
    }

    let mut names = HashMap::new();
    let mut found = BTreeMap::<_, Vec<&str>>::new();
    for ((subject, what), mut values) in values {
        values.sort_by_key(|(_, holders)| (Reverse(holders.len()), holders.first().copied()));
        if what == DEVICE {
            names.extend(values.first().map(|(name, _)| (subject, *name)));
            let present = BTreeSet::from_iter(
                values
                    .iter()
                    .flat_map(|(_, holders)| holders.iter().copied()),
            );
            let lacking = Vec::from_iter((0..nodes.len()).filter(|it| !present.contains(it)));
            let place = values.partition_point(|(_, holders)| holders.len() >= lacking.len());
            values.insert(place, (MISSING, lacking));
            values.retain(|(_, holders)| !holders.is_empty());
        }
        let mut values = values.into_iter();
        let Some((usual, majority)) = values.next() else {
            continue;
        };
        for (odd, holders) in values {
            // Each card has its own name, and those that are gone belong in one line.
            let usual = if what == DEVICE && odd == MISSING {
                "there"
            } else {
                usual
            };
            let is_tie = holders.len() == majority.len();
            found
                .entry((holders, what, usual, odd, is_tie))
                .or_default()
                .push(subject);
        }
    }

    let label = |subject: &str| match names.get(subject) {
        Some(name) if *name != subject && !name.contains(' ') => format!("{subject} ({name})"),
        _ => subject.to_owned(),
    };
    let differences =
        found.into_iter().map(
            |((holders, what, usual, odd, is_tie), subjects)| Difference {
                is_tie,
                devices: subjects
                    .into_iter()
                    .filter(|it| !it.is_empty())
                    .map(label)
                    .collect(),
                fact: what.to_owned(),
                usual: usual.to_owned(),
                odd: odd.to_owned(),
                nodes: holders
                    .iter()
                    .filter_map(|&it| Some(nodes.get(it)?.name.clone()))
                    .collect(),
            },
        );
    differences.collect()
}
