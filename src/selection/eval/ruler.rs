//! Distance in the PCI tree, for `near=`.

use std::cell::OnceCell;

use super::matches::{Hit, Match};
use crate::host::{Device, Fact, Function, Host, Partner};
use crate::phrase::joined;

const BROADCOM: u16 = 0x1000;
/// The root complex is the first level, its port the second, and a switch's upstream port the
/// third.
const FIRST_SWITCH_LEVEL: usize = 3;

/// The greater, the nearer. Earlier fields count more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Closeness {
    is_paired: bool,
    shared_levels: usize,
    same_numa_node: bool,
}

/// What a device shares with its target.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tie {
    TopologyFile,
    Switch,
    RootComplex,
    NumaNode,
    Nothing,
}

impl Tie {
    /// Whether the two were built to work together.
    pub(crate) fn is_close(self) -> bool {
        matches!(self, Self::TopologyFile | Self::Switch)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::TopologyFile => "topology file",
            Self::Switch => "same switch",
            Self::RootComplex => "root complex",
            Self::NumaNode => "NUMA node",
            Self::Nothing => "nothing nearer",
        }
    }
}

/// Measures from one PCI function, such as a GPU.
pub(crate) struct Ruler<'a> {
    host: &'a Host,
    target: &'a Function,
    /// Its devices in the topology file.
    partners: &'a [Partner],
    /// For each component of the target's path, whether that is a bridge of Broadcom's.
    is_broadcoms: Vec<OnceCell<bool>>,
}

impl<'a> Ruler<'a> {
    pub(crate) fn new(host: &'a Host, target: &'a Function, partners: &'a [Partner]) -> Self {
        Self {
            host,
            target,
            partners,
            is_broadcoms: vec![OnceCell::new(); target.path().split('/').count()],
        }
    }

    /// The candidates that no other is closer than.
    pub(crate) fn nearest<'host>(&self, candidates: &[Hit<'host>]) -> Vec<Hit<'host>> {
        let ranked = self.rank(candidates);
        let best = ranked.iter().map(|(_, closeness)| *closeness).max();
        let sure = ranked.iter().filter(|(hit, _)| hit.matched == Match::Yes);
        let best_of_the_sure = sure.map(|(_, closeness)| *closeness).max();

        let mut nearest = Vec::new();
        for (mut hit, closeness) in ranked {
            if Some(closeness) == best {
                nearest.push(hit);
            } else if Some(closeness) >= best_of_the_sure {
                // Only devices that may not match at all are closer than this one.
                hit.matched = Match::Unknown;
                nearest.push(hit);
            }
        }
        nearest
    }

    /// `None` for a device that is on no PCI bus.
    pub(crate) fn closeness(&self, device: &Device) -> Option<Closeness> {
        let is_paired = self
            .partners
            .iter()
            .any(|partner| device.is_named_by(partner));
        self.closeness_of(&device.function, is_paired)
    }

    /// For a card that has no device.
    pub(crate) fn closeness_of_card(&self, card: &Function) -> Option<Closeness> {
        let is_paired = self.partners.contains(&Partner::Address(card.pci()?));
        self.closeness_of(card, is_paired)
    }

    /// The cards without a driver that are at least as near as `device`, and as each other.
    pub(crate) fn nearest_cards<'c>(
        &self,
        cards: &[&'c Function],
        device: Option<&Device>,
    ) -> Vec<&'c Function> {
        let nearest_card = cards.iter().map(|card| self.closeness_of_card(card)).max();
        let best = nearest_card
            .flatten()
            .max(device.and_then(|it| self.closeness(it)));
        let cards = cards.iter().copied();
        cards
            .filter(|card| self.closeness_of_card(card) == best)
            .collect()
    }

    fn closeness_of(&self, function: &Function, is_paired: bool) -> Option<Closeness> {
        function.pci()?;
        if is_paired {
            return Some(Closeness {
                is_paired: true,
                shared_levels: 0,
                same_numa_node: true,
            });
        }
        Some(Closeness {
            is_paired: false,
            shared_levels: self.shared_levels(function),
            // A node that cannot be read might be the same.
            same_numa_node: function.numa().is_unreadable()
                || function.numa() == self.target.numa(),
        })
    }

    pub(crate) fn tie(&self, closeness: Option<Closeness>) -> Tie {
        match closeness {
            Some(it) if it.is_paired => Tie::TopologyFile,
            Some(it) if it.shared_levels >= FIRST_SWITCH_LEVEL => Tie::Switch,
            Some(it) if it.shared_levels > 0 => Tie::RootComplex,
            Some(it) if it.same_numa_node && self.target.numa().known().is_some() => Tie::NumaNode,
            _ => Tie::Nothing,
        }
    }

    pub(crate) fn shares_switch_with(&self, function: &Function) -> bool {
        self.shared_levels(function) >= FIRST_SWITCH_LEVEL
    }

    /// On GB200 and GB300, the functions through which a GPU reaches its NICs.
    pub(crate) fn data_direct_functions(&self) -> Vec<&'a Function> {
        let mut nearest = self.host.data_direct_functions();
        let best = nearest.iter().map(|it| self.shared_levels(it)).max();
        nearest.retain(|it| self.shares_switch_with(it) && Some(self.shared_levels(it)) == best);
        nearest
    }

    /// How far down from the root complex the two have one path.
    pub(crate) fn shared_levels(&self, function: &Function) -> usize {
        let others = function.pci_path().unwrap_or_default().split('/');
        let pairs = self.target.path().split('/').zip(others);
        let shared: Vec<_> = pairs
            .take_while(|(a, b)| a == b)
            .map(|(name, _)| name)
            .collect();
        // What leads to a root complex, such as `platform/` on Arm, is not part of the tree.
        let before_root = shared
            .iter()
            .take_while(|name| !name.starts_with("pci"))
            .count();

        // One of Broadcom's chips shows as several nested switches, and is one to NCCL too.
        let mut depth = shared.len();
        while depth - before_root > FIRST_SWITCH_LEVEL
            && self.is_broadcom_bridge(depth)
            && self.is_broadcom_bridge(depth - 1)
        {
            depth -= 1;
        }
        depth - before_root
    }

    /// For the bridge whose path is the first `depth` components of the target's.
    fn is_broadcom_bridge(&self, depth: usize) -> bool {
        let read = || {
            let path = joined(self.target.path().split('/').take(depth), "/");
            self.host.function_at(&path).vendor() == Fact::Known(BROADCOM)
        };
        let cell = self.is_broadcoms.get(depth - 1);
        cell.is_some_and(|cell| *cell.get_or_init(read))
    }

    fn rank<'host>(&self, candidates: &[Hit<'host>]) -> Vec<(Hit<'host>, Closeness)> {
        let mut ranked = Vec::new();
        for &(mut hit) in candidates {
            if let Some(closeness) = self.closeness(hit.device) {
                if !closeness.is_paired && hit.device.function.numa().is_unreadable() {
                    hit.matched = Match::Unknown;
                }
                ranked.push((hit, closeness));
            }
        }
        ranked
    }
}
