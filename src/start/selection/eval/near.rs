//! `near=` among the devices that a container can get, and what there is to say about it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::matches::{Hit, Match};
use super::ruler::{Ruler, Tie};
use crate::start::host::{Device, Function, Host, PciAddress, TOPOLOGY_FILE};

/// What the `near=` terms of a selection have found.
#[derive(Clone, Debug, Default)]
pub(crate) struct NearTrail {
    /// For a device's index, each target that it is nearest to.
    pub targets: BTreeMap<usize, BTreeMap<PciAddress, Tie>>,
    pub warnings: BTreeSet<String>,
}

/// Which of the candidates `near=` may give.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Candidates {
    All,
    /// A held or broken one is passed over for the next nearest. It is still among the hits, so
    /// that it is reported as any other term's would be.
    Usable,
}

impl NearTrail {
    /// The candidates that are nearest to any of `targets`, in index order.
    pub(crate) fn nearest<'host>(
        &mut self,
        host: &Host,
        targets: &[Function],
        candidates: &[Hit<'host>],
        mode: Candidates,
    ) -> Result<Vec<Hit<'host>>> {
        let (usable, unavailable): (Vec<_>, Vec<_>) = candidates
            .iter()
            .partition(|hit| mode == Candidates::All || hit.device.is_usable());

        let mut hits = Vec::new();
        for target in targets {
            let Some(address) = target.pci() else {
                continue;
            };
            let partners = host.pairs()?.of(address);
            for missing in partners
                .iter()
                .filter(|it| !host.devices().iter().any(|device| device.is_named_by(it)))
            {
                self.warnings.insert(format!(
                    "{TOPOLOGY_FILE} pairs {address} with {missing}, which is the RDMA name \
                     or PCI address of no device here; see `rdma-hook doctor`"
                ));
            }

            let ruler = Ruler::new(host, target, partners);
            let mut nearest = ruler.nearest(&usable);
            nearest.extend(self.passed_over(&ruler, address, &nearest, &unavailable));
            for hit in nearest {
                let ties = self.targets.entry(hit.device.index).or_default();
                ties.insert(address, ruler.tie(hit.device));
                hits.push(hit);
            }
        }
        Hit::put_in_order(&mut hits);
        Ok(hits)
    }

    /// The unavailable devices that are at least as near as those that are given.
    fn passed_over<'host>(
        &mut self,
        ruler: &Ruler,
        target: PciAddress,
        given: &[Hit<'host>],
        unavailable: &[Hit<'host>],
    ) -> Vec<Hit<'host>> {
        let Some(first) = given.iter().find(|hit| hit.matched == Match::Yes) else {
            return ruler.nearest(unavailable);
        };
        let compared =
            |device: &Device| ruler.closeness(device).cmp(&ruler.closeness(first.device));
        let mut passed_over = unavailable.to_vec();
        passed_over.retain(|hit| compared(hit.device).is_ge());
        if passed_over.iter().any(|hit| compared(hit.device).is_gt()) {
            self.warnings.insert(format!(
                "the nearest device to {target} is unavailable, so near= has taken the next nearest"
            ));
        }
        passed_over
    }
}
