//! `gid`: each RoCE device has an address to send from.

use std::collections::BTreeMap;

use super::wording::{DEVICES_SHOWN, with_remedy};
use crate::start::decide::{Problem, ProblemKind};
use crate::start::host::{Device, Fact, Gid, Holder, Reach};
use crate::start::phrase::first_few;

pub(crate) fn missing_gids(given: &[&Device]) -> Option<String> {
    let mut faults = Vec::new();
    for device in given {
        let fault = match device.best_roce_gid() {
            Fact::Absent => continue,
            Fact::Known(gid) if gid.is_usable() => continue,
            Fact::Known(gid) if gid.reach == Reach::None => "has no GID",
            Fact::Known(_) => "has only a link-local GID, whose address no interface has",
            Fact::OutOfSight | Fact::Unreadable => "has a GID table that cannot be read",
        };
        faults.push(format!("the RoCE device {} {fault}", device.label()));
    }
    let remedy = "bring its interface up and give it an IP address, or leave the device out";
    with_remedy(&faults, remedy)
}

/// GIDs that carry some kinds of traffic and not others. Only the job knows which it has.
pub(crate) fn weak_gids(given: &[&Device]) -> Option<Problem> {
    let mut by_weakness: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for device in given {
        if let Some(weakness) = device.best_roce_gid().known().and_then(weakness_of) {
            by_weakness
                .entry(weakness)
                .or_default()
                .push(device.label());
        }
    }
    let mut warnings = Vec::new();
    for (weakness, labels) in by_weakness {
        let labels = first_few(labels, DEVICES_SHOWN);
        warnings.push(format!("the best GID of {labels} {weakness}"));
    }
    (!warnings.is_empty()).then(|| ProblemKind::WeakGid.saying(warnings.join("; ")))
}

fn weakness_of(gid: Gid) -> Option<&'static str> {
    match (gid.holder, gid.reach) {
        (Holder::Host, _) => Some(
            "is an address outside the container's network, so verbs work but rdma_cm does not; \
             use the host's network, or give the container an interface on the device",
        ),
        (Holder::Container, Reach::LinkLocal) => {
            Some("is link-local, which no router forwards; give the interface an IP address")
        }
        _ => None,
    }
}

/// The one index that fits every RoCE device given, as `NCCL_IB_GID_INDEX` must.
pub(crate) fn common_gid_index(given: &[&Device]) -> Option<u32> {
    let mut gids = given
        .iter()
        .filter_map(|device| device.best_roce_gid().known());
    let index = gids.next()?.index?;
    gids.all(|gid| gid.index == Some(index)).then_some(index)
}
