//! Which card of one node is which of another. Bus numbers and PCI domains can differ between like
//! nodes, so cards are matched by their kind and their place.

use std::collections::{BTreeMap, BTreeSet};

use crate::host::{Fact, Function, Host};
use crate::phrase::joined;

/// An RDMA card's function, a GPU, or a soft device.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Card {
    /// Its PCI address, or a soft device's name.
    pub address: String,
    pub kind: CardKind,
    /// The PCI class, which tells InfiniBand from Ethernet.
    class: Option<u16>,
    /// Only under Hyper-V, whose addresses are in no order.
    name: Option<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CardKind {
    /// The vendor and the model.
    model: [Option<u16>; 2],
    /// The device and function numbers from its root port down. No bus number changes those.
    place: String,
}

/// In the order of their addresses.
pub(super) fn cards_of(host: &Host) -> Vec<Card> {
    let devices = host
        .devices()
        .iter()
        .filter(|it| it.function.carved_from().is_none());
    let mut cards = BTreeSet::from_iter(devices.map(|it| {
        Card {
            name: it
                .name()
                .filter(|_| it.function.is_on_vmbus())
                .map(str::to_owned),
            ..Card::of(&it.function, it.steady_name())
        }
    }));
    let gpus = host.gpus().into_iter().map(|gpu| &gpu.function);
    let others = gpus.chain(host.cards_without_device());
    cards.extend(others.map(|it| Card::of(it, it.address())));
    cards.into_iter().collect()
}

/// What a node has, wherever its buses are: each kind of card, once for each that there is of it.
pub(super) type Hardware = BTreeSet<(CardKind, usize)>;

pub(super) fn hardware_of(cards: &[Card]) -> Hardware {
    let mut counts = BTreeMap::<_, usize>::new();
    let mut hardware = Hardware::new();
    for card in cards {
        let count = counts.entry(&card.kind).or_default();
        *count += 1;
        hardware.insert((card.kind.clone(), *count));
    }
    hardware
}

impl Card {
    fn of(function: &Function, address: &str) -> Self {
        let way = function.way_from_root().into_iter();
        let steps = way.filter_map(|path| Some(path.rsplit_once(':')?.1));
        Self {
            address: address.to_owned(),
            class: function.class().known(),
            name: None,
            kind: CardKind {
                model: [function.vendor(), function.model()].map(Fact::known),
                place: joined(steps, "/"),
            },
        }
    }
}

/// For each of `cards`, the position of its counterpart among `usual`. One that has none is added there.
pub(super) fn counterparts(cards: &[Card], usual: &mut Vec<Card>) -> Vec<usize> {
    let mut matching = Matching {
        cards,
        usual,
        found: vec![None; cards.len()],
        is_taken: vec![false; usual.len()],
    };
    let kind_and_class = |it: &Card| (it.kind.clone(), it.class);
    matching.pair_in_order(|it| (kind_and_class(it), it.name.clone()), Counts::Equal);
    matching.pair_in_order(kind_and_class, Counts::Equal);
    // Where a kind has lost or gained a card, the order has shifted and the addresses have not.
    matching.pair_in_order(|it| (it.kind.clone(), it.address.clone()), Counts::Any);
    matching.pair_in_order(kind_and_class, Counts::Any);
    matching.pair_in_order(|it| it.kind.clone(), Counts::Any);
    // What is left has been exchanged for another model, or has moved.
    matching.pair_in_order(|it| it.address.clone(), Counts::Any);
    matching.pair_in_order(|it| it.kind.model, Counts::Any);

    let mut positions = Vec::new();
    for (card, found) in cards.iter().zip(matching.found) {
        positions.push(found.unwrap_or(usual.len()));
        if found.is_none() {
            usual.push(card.clone());
        }
    }
    positions
}

struct Matching<'a> {
    cards: &'a [Card],
    usual: &'a [Card],
    found: Vec<Option<usize>>,
    is_taken: Vec<bool>,
}

#[derive(PartialEq)]
enum Counts {
    Equal,
    Any,
}

impl Matching<'_> {
    /// Pairs the cards that are still free and have the same key, first with first.
    fn pair_in_order<K: Ord>(&mut self, key_of: impl Fn(&Card) -> K, counts: Counts) {
        let mut by_key = BTreeMap::<K, (Vec<_>, Vec<_>)>::new();
        for (card, found) in self.cards.iter().zip(&mut self.found) {
            if found.is_none() {
                by_key.entry(key_of(card)).or_default().0.push(found);
            }
        }
        for (position, (card, is_taken)) in self.usual.iter().zip(&mut self.is_taken).enumerate() {
            if !*is_taken {
                by_key
                    .entry(key_of(card))
                    .or_default()
                    .1
                    .push((position, is_taken));
            }
        }
        for (own, others) in by_key.into_values() {
            if counts == Counts::Any || own.len() == others.len() {
                for (found, (position, is_taken)) in own.into_iter().zip(others) {
                    (*found, *is_taken) = (Some(position), true);
                }
            }
        }
    }
}
