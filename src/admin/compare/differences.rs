//! How the nodes of one group differ.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::cards::Card;
use super::facts::{DEVICE, NodeFact, Subject};
use super::report::Difference;
use super::treatment::CONSEQUENCES;

const MISSING: &str = "missing";

/// The nodes that have a value, by their rows.
type Holders = Vec<usize>;

/// A row for each node. Here a subject's number is a position among the group's cards.
pub(super) struct Table<'a> {
    cards: &'a [Card],
    rows: Vec<Row<'a>>,
    values: BTreeMap<(Subject, &'a str), BTreeMap<&'a str, Holders>>,
}

struct Row<'a> {
    name: &'a str,
    cards: &'a [Card],
    /// For each of those, its counterpart among the group's.
    positions: &'a [usize],
}

impl<'a> Table<'a> {
    pub(super) fn with_cards(cards: &'a [Card]) -> Self {
        Self {
            cards,
            rows: Vec::new(),
            values: BTreeMap::new(),
        }
    }

    pub(super) fn add(
        &mut self,
        name: &'a str,
        cards: &'a [Card],
        positions: &'a [usize],
        facts: impl Iterator<Item = &'a NodeFact>,
    ) {
        for fact in facts {
            let subject = match fact.subject {
                Subject::Node => Some(Subject::Node),
                Subject::Card(own) => positions.get(own).copied().map(Subject::Card),
                Subject::OnlyVfOf(own) => positions.get(own).copied().map(Subject::OnlyVfOf),
            };
            if let Some(subject) = subject {
                let values = self.values.entry((subject, &fact.what)).or_default();
                values.entry(&fact.value).or_default().push(self.rows.len());
            }
        }
        self.rows.push(Row {
            name,
            cards,
            positions,
        });
    }

    /// A card has the address that it has on the node in `row`, if it is there.
    fn label(
        &self,
        subject: Subject,
        row: usize,
        names: &HashMap<Subject, &str>,
    ) -> Option<String> {
        let (lead, position) = match subject {
            Subject::Node => return None,
            Subject::Card(position) => ("", position),
            Subject::OnlyVfOf(position) => ("the VF of ", position),
        };
        let row = self.rows.get(row)?;
        let own = row.positions.iter().position(|it| *it == position);
        let card = own
            .and_then(|own| row.cards.get(own))
            .or(self.cards.get(position))?;
        let address = &card.address;
        Some(match names.get(&Subject::Card(position)) {
            Some(name) if name != address && !name.contains(' ') => {
                format!("{lead}{address} ({name})")
            }
            _ => format!("{lead}{address}"),
        })
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Oddity<'a> {
    holders: Holders,
    what: &'a str,
    usual: &'a str,
    odd: &'a str,
    is_tie: bool,
}

/// What the same nodes have in the same way on several devices is one difference.
pub(super) fn differences(mut table: Table) -> Vec<Difference> {
    let mut names = HashMap::new();
    let mut found = BTreeMap::<Oddity, Vec<Subject>>::new();
    for ((subject, what), values) in std::mem::take(&mut table.values) {
        let mut values = Vec::from_iter(values);
        values.sort_by_key(|(_, holders)| (Reverse(holders.len()), holders.first().copied()));
        if what == DEVICE {
            names.extend(values.first().map(|(name, _)| (subject, *name)));
            add_those_without(&mut values, table.rows.len());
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
                .entry(Oddity {
                    holders,
                    what,
                    usual,
                    odd,
                    is_tie,
                })
                .or_default()
                .push(subject);
        }
    }

    let causes = found.keys().filter(|it| !CONSEQUENCES.contains(&it.what));
    let explained = BTreeSet::from_iter(causes.flat_map(|it| it.holders.iter().copied()));
    let mut differences = Vec::new();
    for (mut oddity, subjects) in found {
        if CONSEQUENCES.contains(&oddity.what) {
            oddity.holders.retain(|row| !explained.contains(row));
        }
        let Some(&first) = oddity.holders.first() else {
            continue;
        };
        let rows = oddity.holders.iter().filter_map(|row| table.rows.get(*row));
        differences.push(Difference {
            devices: subjects
                .into_iter()
                .filter_map(|it| table.label(it, first, &names))
                .collect(),
            fact: oddity.what.to_owned(),
            usual: oddity.usual.to_owned(),
            odd: oddity.odd.to_owned(),
            nodes: rows.map(|row| row.name.to_owned()).collect(),
            is_tie: oddity.is_tie,
        });
    }
    differences
}

/// `values` stay in order, with the most common first.
fn add_those_without(values: &mut Vec<(&str, Holders)>, row_count: usize) {
    let present = BTreeSet::from_iter(
        values
            .iter()
            .flat_map(|(_, holders)| holders.iter().copied()),
    );
    let lacking = Vec::from_iter((0..row_count).filter(|it| !present.contains(it)));
    if !lacking.is_empty() {
        let place = values.partition_point(|(_, holders)| holders.len() >= lacking.len());
        values.insert(place, (MISSING, lacking));
    }
}
