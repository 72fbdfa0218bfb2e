//! The GPUs whose NICs the PCI tree does not tell, and that no topology file names.

use std::collections::BTreeSet;

use super::{Neighbours, data_direct};
use crate::host::{Fact, Gpu, Host, Pairs, PciAddress, TOPOLOGY_FILE};
use crate::phrase::first_few;
use crate::selection::Tie;

/// The vendor of QEMU's root ports.
const RED_HAT: u16 = 0x1b36;

pub(crate) struct Gap {
    pub gpus: Vec<PciAddress>,
    cause: &'static str,
    pub remedy: String,
}

impl Gap {
    pub(crate) fn message(&self) -> String {
        let gpus = first_few(&self.gpus, 4);
        format!(
            "near= cannot tell the NICs of the GPUs {gpus}, which are {}",
            self.cause
        )
    }
}

pub(crate) fn all(host: &Host, pairs: &Pairs) -> Vec<Gap> {
    let gaps = [behind_data_direct(host, pairs), on_flat_bus(host, pairs)];
    gaps.into_iter()
        .filter(|gap| !gap.gpus.is_empty())
        .collect()
}

fn behind_data_direct(host: &Host, pairs: &Pairs) -> Gap {
    let gpus = data_direct::gpus_with_one(host);
    Gap {
        gpus: not_named(gpus.iter().map(|(gpu, _)| *gpu), pairs),
        cause: "behind Data Direct functions",
        remedy: format!("as root, run `rdma-hook topology --output {TOPOLOGY_FILE}`"),
    }
}

pub(crate) fn on_flat_bus(host: &Host, pairs: &Pairs) -> Gap {
    let mut gpus = host.gpus();
    let has_several = gpus.len() > 1;
    gpus.retain(|gpu| has_several && is_on_flat_bus(host, gpu));
    Gap {
        gpus: not_named(gpus, pairs),
        cause: "on a flat virtual bus",
        remedy: format!(
            "run `rdma-hook topology --nccl FILE --output {TOPOLOGY_FILE}` with your cloud's NCCL \
             topology file"
        ),
    }
}

fn not_named<'a>(gpus: impl IntoIterator<Item = &'a Gpu>, pairs: &Pairs) -> Vec<PciAddress> {
    let addresses = gpus.into_iter().map(|gpu| gpu.address);
    addresses.filter(|&it| pairs.of(it).is_empty()).collect()
}

/// Whether a hypervisor has hidden its switch, and has left it a choice among several cards. Some
/// give each GPU a root bus with its own NIC, which tells enough.
fn is_on_flat_bus(host: &Host, gpu: &Gpu) -> bool {
    let (above, _) = gpu.function.path().rsplit_once('/').unwrap_or_default();
    let parent = host.function_at(above);
    let is_virtual =
        PciAddress::parse(parent.address()).is_none() || parent.vendor() == Fact::Known(RED_HAT);

    let nearest = Neighbours::of(host, gpu, &[]);
    let functions = nearest.devices.iter().map(|device| &device.function);
    let cards: BTreeSet<_> = functions.map(|it| it.carved_from().or(it.pci())).collect();
    let root_tells =
        nearest.tie == Tie::RootComplex && nearest.devices.len() < host.devices().len();
    is_virtual && cards.len() > 1 && !root_tells
}
