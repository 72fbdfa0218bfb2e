//! One port of an RDMA device.

use std::net::Ipv6Addr;
use std::rc::Rc;

use super::details::FULL_MEMBER;
use crate::host::directory::Directory;
use crate::host::fact::{Fact, Lazy};
use crate::host::net::{Gid, GidTable, Holder, Link, gid};
use crate::host::source::Source;

#[derive(Clone, Debug)]
pub(crate) struct Port {
    source: Rc<Source>,
    /// Its device's directory, below `/sys`.
    device: String,
    pub number: u32,
    pub(crate) link: Lazy<Link>,
    pub(crate) state: Lazy<String>,
    pub(crate) rate: Lazy<String>,
    pub(crate) sm_lid: Lazy<u32>,
    pub(crate) gid: Lazy<Gid>,
}

impl Port {
    pub(crate) fn at(source: &Rc<Source>, device: String, number: u32) -> Self {
        Self {
            source: Rc::clone(source),
            device,
            number,
            link: Lazy::unread(),
            state: Lazy::unread(),
            rate: Lazy::unread(),
            sm_lid: Lazy::unread(),
            gid: Lazy::unread(),
        }
    }

    pub(crate) fn link(&self) -> Fact<Link> {
        self.link.get(|| self.read_link_layer()).copied()
    }

    /// `active`, `down`, `init` or `armed`. Reading it costs a firmware command.
    pub(crate) fn state(&self) -> Fact<&str> {
        self.state.get(|| self.read_state()).map(String::as_str)
    }

    pub(crate) fn is_in(&self, state: &str) -> bool {
        self.state() == Fact::Known(state)
    }

    /// As sysfs has it: `400 Gb/sec (4X NDR)`. Reading it costs a firmware command.
    pub(crate) fn rate(&self) -> Fact<&str> {
        self.rate.get(|| self.read("rate")).map(String::as_str)
    }

    pub(crate) fn gigabits(&self) -> Fact<f64> {
        self.rate().filter_map(|rate| {
            let gigabits: f64 = rate.split(' ').next()?.parse().ok()?;
            gigabits.is_finite().then_some(gigabits)
        })
    }

    /// The subnet manager's address, which is 0 without one. Reading it costs a firmware command.
    pub(crate) fn sm_lid(&self) -> Fact<u32> {
        self.sm_lid.get(|| self.read_sm_lid()).copied()
    }

    /// iWARP runs on Ethernet too, but over TCP, and its users choose no GID.
    pub(crate) fn is_iwarp(&self) -> bool {
        let path = format!("{}/node_type", self.device);
        let node_type = self.source.namespaced_sys().read(&path);
        node_type.is_ok_and(|node_type| node_type.ends_with("RNIC"))
    }

    pub(crate) fn is_roce(&self) -> bool {
        self.link() == Fact::Known(Link::Ethernet) && !self.is_iwarp()
    }

    /// The best entry of its GID table: RoCE v2, routable, the container's own, IPv4 before IPv6.
    pub(crate) fn gid(&self) -> Fact<Gid> {
        self.gid
            .get(|| Fact::from_read(self.read_best_gid()))
            .copied()
    }

    /// The index of that entry, for a RoCE port.
    pub(crate) fn gid_index(&self) -> Option<u32> {
        if !self.is_roce() {
            return None;
        }
        self.gid().known()?.index
    }

    /// `look` is given the table as the container finds it. `None` if that cannot be read.
    pub(crate) fn look_at_gids<T: Send>(
        &self,
        look: impl FnOnce(&GidTable) -> T + Send,
    ) -> Option<T> {
        let directory = self.directory().ok()?;
        let look = || GidTable::of(&directory).ok().map(|table| look(&table));
        self.source.addresses.as_the_container_sees(look)?
    }

    pub(crate) fn holder_of(&self, gid: Ipv6Addr) -> Holder {
        self.source.holders().of(gid)
    }

    /// The interface that has the address of a GID.
    pub(crate) fn interface_of_gid(&self, index: u32) -> Option<String> {
        self.read(&format!("gid_attrs/ndevs/{index}")).known()
    }

    /// `None` if the table has no such place, or cannot be read.
    pub(crate) fn pkey_at(&self, index: u16) -> Option<u16> {
        let text = self.read(&format!("pkeys/{index}")).known()?;
        u16::from_str_radix(text.strip_prefix("0x")?, 16).ok()
    }

    /// The index of the first P_Key that makes it a full member of a partition.
    pub(crate) fn full_pkey_index(&self) -> Option<u16> {
        let mut pkeys = (0..=u16::MAX).map_while(|index| Some((index, self.pkey_at(index)?)));
        pkeys.find_map(|(index, pkey)| (pkey > FULL_MEMBER).then_some(index))
    }

    fn read_link_layer(&self) -> Fact<Link> {
        self.read("link_layer").map(|text| Link::from_sysfs(&text))
    }

    fn read_state(&self) -> Fact<String> {
        // sysfs writes `4: ACTIVE`.
        self.read("state")
            .filter_map(|text| Some(text.split_once(": ")?.1.to_ascii_lowercase()))
    }

    fn read_sm_lid(&self) -> Fact<u32> {
        self.read("sm_lid")
            .filter_map(|lid| u32::from_str_radix(lid.trim_start_matches("0x"), 16).ok())
    }

    fn read_best_gid(&self) -> nix::Result<Gid> {
        let directory = self.directory()?;
        if !self.is_roce() {
            return gid::best_reach(&directory);
        }
        let holders = self.source.holders();
        let read = || gid::best_for_roce(&directory, |address| holders.of(address));
        let in_doubt = |gid| Gid {
            is_in_doubt: true,
            ..gid
        };
        let seen = self.source.addresses.as_the_container_sees(read);
        seen.unwrap_or_else(|| read().map(in_doubt))
    }

    fn directory(&self) -> nix::Result<Directory> {
        let path = format!("{}/ports/{}", self.device, self.number);
        self.source.namespaced_sys().below(&path)
    }

    fn read(&self, name: &str) -> Fact<String> {
        let path = format!("{}/ports/{}/{name}", self.device, self.number);
        Fact::from_read(self.source.namespaced_sys().read(&path))
    }
}
