//! Whether a selection would match a card that has no device, as far as its PCI function tells.

use std::collections::HashMap;

use super::matches::Match;
use crate::host::Function;
use crate::selection::syntax::{Groups, Part, Selection, Term};

pub(crate) fn selection_on_card(selection: &Selection, card: &Function, groups: &Groups) -> Match {
    Card::new(card, groups).selection(selection)
}

pub(crate) fn term_on_card(term: &Term, card: &Function, groups: &Groups) -> Match {
    Card::new(card, groups).term(term)
}

struct Card<'a> {
    function: &'a Function,
    groups: &'a Groups,
    /// Without this, groups that share groups would take exponential time.
    evaluated_groups: HashMap<&'a str, Match>,
}

impl<'a> Card<'a> {
    fn new(function: &'a Function, groups: &'a Groups) -> Self {
        Self {
            function,
            groups,
            evaluated_groups: HashMap::new(),
        }
    }

    fn selection(&mut self, selection: &'a Selection) -> Match {
        let mut any = |terms: &'a [Term]| {
            terms
                .iter()
                .map(|term| self.term(term))
                .max()
                .unwrap_or(Match::No)
        };
        any(&selection.include).and(any(&selection.exclude).negated())
    }

    fn term(&mut self, term: &'a Term) -> Match {
        term.parts
            .iter()
            .map(|part| self.part(part))
            .min()
            .unwrap_or(Match::Yes)
    }

    fn part(&mut self, part: &'a Part) -> Match {
        let card = self.function;
        match part {
            Part::All => Match::Yes,
            Part::Pci(address) => (card.pci() == Some(*address)).into(),
            Part::Link(link) => card
                .link_by_class()
                .known()
                .map_or(Match::Unknown, |own| (own == *link).into()),
            Part::Kind(kind) => card.is(*kind).into(),
            Part::Vendor(vendor) => card.vendor().map(|own| own == *vendor).into(),
            Part::Numa(node) => card.numa().map(|own| own == *node).into(),
            Part::AnyOf(parts) => parts
                .iter()
                .map(|part| self.part(part))
                .max()
                .unwrap_or(Match::No),
            Part::Group(name) => self.group(name),
            // A card gets its name, its index and its ports from its driver.
            Part::Indices(_)
            | Part::Name(_)
            | Part::Guid(_)
            | Part::Glob(_)
            | Part::Driver(_)
            | Part::State(_)
            | Part::MinRate(_)
            | Part::Near(_)
            | Part::NearGpus
            | Part::Allocated => Match::Unknown,
        }
    }

    fn group(&mut self, name: &'a str) -> Match {
        if let Some(&matched) = self.evaluated_groups.get(name) {
            return matched;
        }
        let matched = self
            .groups
            .get(name)
            .map_or(Match::No, |group| self.selection(group));
        self.evaluated_groups.insert(name, matched);
        matched
    }
}
