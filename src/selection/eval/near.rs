//! `near=` among the devices that a container can get, and what there is to say about it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;

use super::matches::{Hit, Match};
use super::ruler::{Ruler, Tie};
use crate::host::{Function, Host, Partner, PciAddress};

/// What the `near=` terms of a selection have found.
#[derive(Clone, Debug, Default)]
pub(crate) struct NearTrail {
    /// For a device's index, each target that it is nearest to.
    pub targets: BTreeMap<usize, BTreeMap<PciAddress, Tie>>,
    pub warnings: BTreeSet<String>,
    /// The cards that would have been chosen if they had a driver.
    pub dead_cards: Vec<Function>,
}

/// One `near=` of a term.
pub(crate) struct NearSearch<'a, 'host> {
    pub host: &'host Host,
    pub targets: &'a [Function],
    /// The devices that the rest of the term matches.
    pub candidates: &'a [Hit<'host>],
    /// The cards without a driver that the rest of the term may match.
    pub dead_cards: &'a [&'host Function],
    pub mode: Candidates,
}

/// Which of the candidates `near=` may give.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Candidates {
    All,
    /// A held or broken one is passed over for the next nearest that is no other GPU's. It is still
    /// among the hits, so that it is reported as any other term's would be.
    Usable,
}

impl NearTrail {
    /// The candidates that are nearest to any of the targets, in index order.
    pub(crate) fn nearest<'host>(
        &mut self,
        search: &NearSearch<'_, 'host>,
    ) -> Result<Vec<Hit<'host>>> {
        let host = search.host;
        let mut hits = Vec::new();
        for target in search.targets {
            let Some(address) = target.pci() else {
                continue;
            };
            let partners = host.pairs()?.of(address);
            self.warn_of_missing_partners(search, address, partners);
            let ruler = Ruler::new(host, target, partners);
            for hit in self.nearest_to_one(search, &ruler, address)? {
                let ties = self.targets.entry(hit.device.index).or_default();
                ties.insert(address, ruler.tie(ruler.closeness(hit.device)));
                hits.push(hit);
            }
        }
        Hit::put_in_order(&mut hits);
        Ok(hits)
    }

    /// The usable devices to give, with the unavailable ones that are at least as near.
    fn nearest_to_one<'host>(
        &mut self,
        search: &NearSearch<'_, 'host>,
        ruler: &Ruler,
        target: PciAddress,
    ) -> Result<Vec<Hit<'host>>> {
        let is_usable = |hit: &&Hit| search.mode == Candidates::All || hit.device.is_usable();
        let (usable, mut unavailable): (Vec<_>, Vec<_>) =
            search.candidates.iter().partition(is_usable);
        let mut nearest = ruler.nearest(&usable);
        let first = nearest
            .iter()
            .find(|hit| hit.matched == Match::Yes)
            .map(|hit| hit.device);
        let dead_cards = ruler.nearest_cards(search.dead_cards, first);
        self.note_dead_cards(&dead_cards);
        let Some(given) = first.map(|device| ruler.closeness(device)) else {
            nearest.extend(ruler.nearest(&unavailable));
            return Ok(nearest);
        };

        unavailable.retain(|hit| ruler.closeness(hit.device) >= given);
        let lacks_its_own = unavailable
            .iter()
            .any(|hit| ruler.closeness(hit.device) > given)
            || dead_cards
                .iter()
                .any(|card| ruler.closeness_of_card(card) > given)
            || (!ruler.tie(given).is_close()
                && is_the_gpu_without_a_nic(search.host, target, search.candidates)?);
        if lacks_its_own && search.mode == Candidates::All {
            return Ok(Vec::new());
        }
        if lacks_its_own {
            let others = search.devices_of_other_gpus(ruler)?;
            nearest.retain(|hit| !others.contains(&hit.device.index));
            unavailable.retain(|hit| !others.contains(&hit.device.index));
            let instead = if nearest.is_empty() {
                "takes no other GPU's in its place"
            } else {
                "has taken the next nearest"
            };
            self.warnings.insert(format!(
                "the nearest device to {target} is missing or unavailable, so near= {instead}"
            ));
        }
        nearest.extend(unavailable);
        Ok(nearest)
    }

    fn note_dead_cards(&mut self, cards: &[&Function]) {
        for &card in cards {
            if self
                .dead_cards
                .iter()
                .all(|known| known.path() != card.path())
            {
                self.dead_cards.push(card.clone());
            }
        }
    }

    fn warn_of_missing_partners(
        &mut self,
        search: &NearSearch,
        gpu: PciAddress,
        partners: &[Partner],
    ) {
        for partner in partners {
            let is_dead =
                |card: &&Function| card.pci().map(Partner::Address).as_ref() == Some(partner);
            let mut devices = search.host.devices().iter();
            if !devices.any(|device| device.is_named_by(partner))
                && !search.dead_cards.iter().any(is_dead)
            {
                self.warnings.insert(format!(
                    "the topology file pairs {gpu} with {partner}, which is the RDMA name or PCI \
                     address of no device here; see `rdma-hook doctor`"
                ));
            }
        }
    }
}

/// A card that has left the bus, or that `state=active` leaves out, leaves no trace among the candidates.
/// But if three GPUs in four have a close one, the others should have one too.
pub(crate) fn is_the_gpu_without_a_nic(
    host: &Host,
    target: PciAddress,
    candidates: &[Hit],
) -> Result<bool> {
    let gpus = host.gpus();
    let mut without = Vec::new();
    for gpu in &gpus {
        let ruler = Ruler::new(host, &gpu.function, host.pairs()?.of(gpu.address));
        let is_close = |hit: &Hit| ruler.tie(ruler.closeness(hit.device)).is_close();
        if !candidates.iter().any(is_close) {
            without.push(gpu.address);
        }
    }
    Ok(without.contains(&target) && without.len() * 4 <= gpus.len())
}

impl NearSearch<'_, '_> {
    /// The indices of the candidates that are nearest to some GPU, and nearer to it than to the
    /// ruler's target. On a shared node they are another job's.
    fn devices_of_other_gpus(&self, ruler: &Ruler) -> Result<HashSet<usize>> {
        let mut indices = HashSet::new();
        for gpu in self.host.gpus() {
            let theirs = Ruler::new(self.host, &gpu.function, self.host.pairs()?.of(gpu.address));
            let mut nearest = theirs.nearest(self.candidates);
            nearest.retain(|hit| theirs.closeness(hit.device) > ruler.closeness(hit.device));
            indices.extend(nearest.iter().map(|hit| hit.device.index));
        }
        Ok(indices)
    }
}
