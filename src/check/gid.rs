//! `gid`: each RoCE device has an address to send from.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::failure::{Culprit, DEVICES_SHOWN, Failure};
use crate::host::{Device, Fact, Gid, Holder, Port, Reach};
use crate::phrase::first_few;

pub(crate) fn missing_gids(given: &[&Device]) -> Option<Failure> {
    let mut faults = Vec::new();
    for device in given {
        let (port, gid) = match best_port(device) {
            Some(port) if !can_send_from(port) => (port, port.gid()),
            _ => continue,
        };
        let fault = match gid {
            Fact::Known(gid) if gid.reach != Reach::None => {
                "has only a link-local GID, whose address no interface has"
            }
            Fact::Known(_) | Fact::Absent => "has no GID in this network",
            Fact::OutOfSight | Fact::Unreadable => "has a GID table that cannot be read",
        };
        let label = device.label();
        faults.push(match device.ports().or_empty() {
            [_] => format!("the RoCE device {label} {fault}"),
            _ => format!("port {} of the RoCE device {label} {fault}", port.number),
        });
    }
    let remedy = "bring its interface up and give it an IP address (on NVIDIA's OFED, in the \
                  container's own network), or leave it out of the selection with ^ and its name";
    Culprit::Node.for_faults(&faults, remedy)
}

/// The port that a job would best send from. A GID on a port that is down is of no use.
pub(crate) fn best_port(device: &Device) -> Option<&Port> {
    let rank = |port: &&Port| {
        let is_routable = port.is_roce()
            && port
                .gid()
                .known()
                .is_some_and(|gid| gid.reach == Reach::Routable);
        (can_send_from(port), is_routable, Reverse(port.number))
    };
    device.ports_in_use().into_iter().max_by_key(rank)
}

fn can_send_from(port: &Port) -> bool {
    !port.link().is_unreadable()
        && (!port.is_roce() || port.gid().known().is_some_and(Gid::is_usable))
}

/// `None` unless the device's best port is a RoCE port.
pub(crate) fn best_roce_gid(device: &Device) -> Option<Gid> {
    best_port(device)
        .filter(|port| port.is_roce())?
        .gid()
        .known()
}

/// GIDs that carry some kinds of traffic and not others. Only the job knows which it has.
pub(crate) fn weak_gids(given: &[&Device]) -> Vec<String> {
    let mut by_weakness: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for device in given {
        if let Some(weakness) = best_roce_gid(device).and_then(weakness_of) {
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
    warnings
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

/// The one index that fits every RoCE port in use, if no other could be meant.
pub(crate) fn common_gid_index(given: &[&Device]) -> Option<u32> {
    let ports = given.iter().flat_map(|device| device.ports_in_use());
    let mut indices = ports.filter(|port| port.is_roce()).map(|port| {
        let gid = port.gid().known()?;
        gid.index.filter(|_| gid.is_usable() && !gid.is_in_doubt)
    });
    let first = indices.next()??;
    indices.all(|index| index == Some(first)).then_some(first)
}
