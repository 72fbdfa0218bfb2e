//! The GID and the P_Key with which NCCL sends from a port.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv6Addr};

use super::name_list::leading_number;
use super::settings::{NcclSettings, PKEY_INDEX};
use crate::check::libraries::ports::{JobPort, empty_gid_entries, names_of};
use crate::check::libraries::usage::{Fault, Reason};
use crate::host::{FULL_MEMBER, GidEntry, GidTable, Holder, Port, Reach};

const INDEX: &str = "NCCL_IB_GID_INDEX";

/// What NCCL looks for in a RoCE port's table.
pub(crate) struct GidRule {
    /// A negative index asks NCCL to find one.
    index: Option<u32>,
    searches: bool,
    wants_ipv4: bool,
    roce_version: i64,
    /// A network and the number of its leading bits, in a GID's form.
    range: Option<(Ipv6Addr, u32)>,
}

impl GidRule {
    pub(crate) fn of(settings: &NcclSettings) -> Self {
        let wants_ipv4 = settings.text("NCCL_IB_ADDR_FAMILY") != Some("AF_INET6");
        Self {
            index: settings.number(INDEX).and_then(|it| it.try_into().ok()),
            searches: settings.release.finds_gid_index(),
            wants_ipv4,
            roce_version: settings.number("NCCL_IB_ROCE_VERSION_NUM").unwrap_or(2),
            range: settings
                .text("NCCL_IB_ADDR_RANGE")
                .and_then(|it| range_of(it, wants_ipv4)),
        }
    }

    /// `None` unless it is a RoCE port whose table can be read.
    pub(crate) fn index_on(&self, port: &Port) -> Option<u32> {
        if !port.is_roce() {
            return None;
        }
        match self.index {
            None if self.searches => port.look_at_gids(|table| self.search(table)),
            index => Some(index.unwrap_or(0)),
        }
    }

    pub(super) fn empty_entries(
        &self,
        settings: &NcclSettings,
        ports: &[JobPort],
    ) -> Option<Fault> {
        empty_gid_entries(&settings.shown(INDEX), self.index?, ports)
    }

    /// For the ports that have a better GID than the one that NCCL takes.
    pub(super) fn warnings(&self, ports: &[JobPort]) -> Vec<String> {
        let mut by_advice: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for port in ports {
            if let Some(advice) = self.advice_for(port) {
                by_advice.entry(advice).or_default().push(port);
            }
        }
        by_advice
            .into_iter()
            .map(|(advice, ports)| format!("{} {advice}", names_of(ports)))
            .collect()
    }

    fn advice_for(&self, port: &JobPort) -> Option<String> {
        let index = self.index_on(port.port)?;
        let best = port
            .port
            .gid()
            .known()
            .filter(|it| it.reach == Reach::Routable)?;
        if !best.is_ipv4 && self.wants_ipv4 && self.index.is_none() && self.searches {
            return Some("can send only from IPv6 GIDs, and NCCL looks for IPv4; set NCCL_IB_ADDR_FAMILY=AF_INET6".to_owned());
        }
        let better = best.index.filter(|it| *it != index)?;
        let weakness = match port.port.look_at_gids(|table| table.entry(index))? {
            None => "is empty",
            Some(entry) if Reach::of(entry.address) != Reach::Routable => "is link-local",
            Some(entry)
                if best.holder == Holder::Container
                    && port.port.holder_of(entry.address) != Holder::Container =>
            {
                "is an address of the host or of another container"
            }
            Some(_) => return None,
        };
        Some(format!(
            "would have NCCL send from the GID at index {index}, which {weakness}; set {INDEX}={better}"
        ))
    }

    /// NCCL starts from index 0, and moves on to each entry that fits the job better than the last.
    fn search(&self, table: &GidTable) -> u32 {
        let (mut index, mut taken) = (0, table.entry(0));
        for next in table.indices().into_iter().filter(|it| *it > 0) {
            let is_of_family = taken.is_some_and(|it| is_ipv4(it) == self.wants_ipv4)
                || (taken.is_none() && !self.wants_ipv4);
            if is_of_family && taken.is_some_and(|it| self.is_final(it)) {
                break;
            }
            if let Some(entry) = table
                .entry(next)
                .filter(|it| is_ipv4(*it) == self.wants_ipv4 && self.is_in_range(*it))
                && (!is_of_family || self.is_final(entry))
            {
                (index, taken) = (next, Some(entry));
            }
        }
        index
    }

    fn is_final(&self, entry: GidEntry) -> bool {
        !entry.address.is_unicast_link_local()
            && entry.roce_version.map(i64::from) == Some(self.roce_version)
    }

    fn is_in_range(&self, entry: GidEntry) -> bool {
        self.range.is_none_or(|(network, bits)| {
            (network.to_bits() ^ entry.address.to_bits()).leading_zeros() >= bits
        })
    }
}

fn is_ipv4(entry: GidEntry) -> bool {
    entry.address.to_ipv4_mapped().is_some()
}

/// NCCL passes over a range that is not of the family that it looks for.
fn range_of(text: &str, wants_ipv4: bool) -> Option<(Ipv6Addr, u32)> {
    let (network, bits) = text.split_once('/')?;
    let bits = u32::try_from(leading_number(bits, 10)?).ok()?;
    match network.parse().ok()? {
        IpAddr::V4(network) if wants_ipv4 && bits <= 32 => {
            Some((network.to_ipv6_mapped(), 96 + bits))
        }
        IpAddr::V6(network) if !wants_ipv4 && bits <= 128 => Some((network, bits)),
        _ => None,
    }
}

/// NCCL takes the P_Key at one index on every port, whatever that is.
pub(super) fn unfit_pkeys(settings: &NcclSettings, ports: &[JobPort]) -> Option<Fault> {
    let index = settings.pkey_index().unwrap_or(0);
    let is_unfit = |it: &&JobPort| match it.port.pkey_at(index) {
        Some(pkey) => pkey <= FULL_MEMBER,
        None => index > 0 && it.port.pkey_at(0).is_some(),
    };
    let unfit = Vec::from_iter(ports.iter().filter(is_unfit));
    let first = unfit.first()?.port;
    let is_limited = first
        .pkey_at(index)
        .is_some_and(|it| it & !FULL_MEMBER != 0);
    let kind = if is_limited {
        "a limited member's"
    } else {
        "empty"
    };
    let cause = format!(
        "the P_Key at index {index} of {} is {kind}",
        names_of(unfit.iter().copied())
    );
    Some(match first.full_pkey_index() {
        Some(full) => Reason::Mistake.for_error(cause, format!("set {PKEY_INDEX}={full}")),
        None => {
            let remedy = "have the subnet manager make the port a full member, or leave it out of NCCL_IB_HCA";
            Reason::Mistake.for_error(cause, remedy).of_the_node()
        }
    })
}
