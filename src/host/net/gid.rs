//! A port's GID table. A RoCE port has an entry for each IP address of its interfaces, and a job
//! sends from one of them, which it names by its index.

use std::net::Ipv6Addr;

use crate::host::directory::Directory;

/// How far traffic from a GID gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    None,
    LinkLocal,
    Routable,
}

impl Reach {
    pub(crate) const ALL: [Self; 3] = [Self::None, Self::LinkLocal, Self::Routable];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::LinkLocal => "link-local",
            Self::Routable => "routable",
        }
    }

    pub(crate) fn of(address: Ipv6Addr) -> Self {
        let is_link_local = match address.to_ipv4_mapped() {
            Some(ipv4) => ipv4.is_link_local(),
            None => address.is_unicast_link_local(),
        };
        // An unused entry is all zeros, or on some drivers just the link-local prefix.
        if address.is_unspecified() || address == Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 0) {
            Self::None
        } else if is_link_local {
            Self::LinkLocal
        } else {
            Self::Routable
        }
    }
}

/// Whose interface has a GID's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Holder {
    /// The kernel lists a link-local GID even for an interface that is down or has no address.
    /// Such a GID carries no traffic.
    Nobody,
    /// Another network namespace. Verbs traffic works, but rdma_cm cannot bind to the address.
    Host,
    Container,
}

/// The best entry of a table. The address itself is not kept.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Gid {
    pub reach: Reach,
    pub holder: Holder,
    /// Only for RoCE.
    pub index: Option<u32>,
    /// 1 or 2, if that is known.
    pub roce_version: Option<u8>,
    pub is_ipv4: bool,
    /// Another entry is as good, or the table was not read from the container's network.
    pub is_in_doubt: bool,
}

impl Gid {
    /// For a table of which no more than this is known, as from a snapshot.
    pub(crate) fn recorded(reach: Reach, index: Option<u32>) -> Self {
        let holder = match reach {
            Reach::Routable => Holder::Container,
            Reach::LinkLocal | Reach::None => Holder::Nobody,
        };
        Self {
            reach,
            holder,
            index,
            roce_version: None,
            is_ipv4: reach == Reach::Routable,
            is_in_doubt: false,
        }
    }

    pub(crate) fn is_usable(self) -> bool {
        self.holder != Holder::Nobody
    }
}

/// The greater, the better. Earlier fields count more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_held: bool,
    is_v2: bool,
    reach: Reach,
    holder: Holder,
    is_ipv4: bool,
}

const BEST_POSSIBLE: Rank = Rank {
    is_held: true,
    is_v2: true,
    reach: Reach::Routable,
    holder: Holder::Container,
    is_ipv4: true,
};

/// A table has hundreds of entries, and the kernel fills it from the start. So this many unused ones
/// after the best possible end the search for its equal.
const LONGEST_GAP: usize = 16;

/// `port` is the port's directory.
pub(crate) fn best_for_roce(
    port: &Directory,
    holder_of: impl Fn(Ipv6Addr) -> Holder,
) -> nix::Result<Gid> {
    let table = port.below("gids")?;
    let mut best = Gid::recorded(Reach::None, None);
    let mut best_rank = None;
    let mut gap = 0;
    for index in table.list(".")? {
        let address = address_at(&table, &index);
        let reach = Reach::of(address);
        if reach == Reach::None {
            gap += 1;
            if gap >= LONGEST_GAP && best_rank == Some(BEST_POSSIBLE) {
                break;
            }
            continue;
        }
        gap = 0;
        let roce_version = roce_version_at(port, &index);
        let holder = holder_of(address);
        let is_ipv4 = address.to_ipv4_mapped().is_some();
        let rank = Some(Rank {
            is_held: holder != Holder::Nobody,
            is_v2: roce_version == Some(2),
            reach,
            holder,
            is_ipv4,
        });
        if rank > best_rank {
            // An index is no advice to give unless the entry's RoCE version is known.
            let index = roce_version.and(index.parse().ok());
            best = Gid {
                reach,
                holder,
                index,
                roce_version,
                is_ipv4,
                is_in_doubt: false,
            };
            best_rank = rank;
        } else if rank == best_rank {
            best.is_in_doubt = true;
        }
    }
    Ok(best)
}

/// For the other kinds of port, whose GIDs have nothing to do with IP addresses.
pub(crate) fn best_reach(port: &Directory) -> nix::Result<Gid> {
    let table = port.below("gids")?;
    let mut best = Reach::None;
    for index in table.list(".")? {
        best = best.max(Reach::of(address_at(&table, &index)));
    }
    Ok(Gid::recorded(best, None))
}

/// One entry of a RoCE port's table that is in use.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GidEntry {
    pub address: Ipv6Addr,
    /// 1 or 2, if it can be read.
    pub roce_version: Option<u8>,
}

/// For a reader that chooses by rules of its own, and may stop early.
pub(crate) struct GidTable<'a> {
    port: &'a Directory,
    table: Directory,
}

impl<'a> GidTable<'a> {
    pub(crate) fn of(port: &'a Directory) -> nix::Result<Self> {
        let table = port.below("gids")?;
        Ok(Self { port, table })
    }

    /// In order, used or not.
    pub(crate) fn indices(&self) -> Vec<u32> {
        let names = self.table.list(".").unwrap_or_default();
        names.iter().filter_map(|it| it.parse().ok()).collect()
    }

    pub(crate) fn entry(&self, index: u32) -> Option<GidEntry> {
        let address = address_at(&self.table, &index.to_string());
        if Reach::of(address) == Reach::None {
            return None;
        }
        Some(GidEntry {
            address,
            roce_version: roce_version_at(self.port, &index.to_string()),
        })
    }
}

fn roce_version_at(port: &Directory, index: &str) -> Option<u8> {
    let kind = port.read(&format!("gid_attrs/types/{index}")).ok()?;
    Some(if kind == "RoCE v2" { 2 } else { 1 })
}

/// Some kernels refuse to read an entry that is unused.
fn address_at(table: &Directory, index: &str) -> Ipv6Addr {
    let text = table.read(index).unwrap_or_default();
    text.parse().unwrap_or(Ipv6Addr::UNSPECIFIED)
}
