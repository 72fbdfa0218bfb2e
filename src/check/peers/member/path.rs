//! How the job will send from one port, and what the leader compares of that.

use std::net::{IpAddr, Ipv6Addr};

use nix::ifaddrs::getifaddrs;
use nix::sys::socket::SockaddrStorage;

use crate::check::libraries::{GidRule, NcclSettings, Usage};
use crate::check::peers::wire::{PortFacts, Text};
use crate::check::traffic::pkey_index_of;
use crate::host::{Device, FULL_MEMBER, Fact, GidEntry, Link, Port};

pub(super) struct Path {
    pub device: String,
    pub port: u32,
    pub gid_index: u32,
    pub pkey_index: u16,
    pub traffic_class: u8,
    pub service_level: u8,
}

impl Path {
    pub(super) fn of(
        device: &Device,
        port: &Port,
        nccl: Option<&Usage>,
        settings: &NcclSettings,
    ) -> Self {
        let name = device.name().unwrap_or_default();
        let mut used = nccl.iter().flat_map(|it| &it.ports);
        let of_nccl = used
            .find(|it| it.device == name && it.port == port.number)
            .and_then(|it| it.gid_index);
        let by_settings = || {
            settings
                .has_any()
                .then(|| GidRule::of(settings).index_on(port))
                .flatten()
        };
        Self {
            device: name.to_owned(),
            port: port.number,
            gid_index: of_nccl
                .or_else(by_settings)
                .or_else(|| port.gid_index())
                .unwrap_or(0),
            pkey_index: pkey_index_of(port, settings),
            traffic_class: if port.is_roce() {
                settings.traffic_class()
            } else {
                0
            },
            service_level: settings.service_level(),
        }
    }

    /// Its MTU is added once the port has been opened.
    pub(super) fn facts(&self, device: &Device, port: &Port) -> PortFacts {
        let has_one_port = device.ports().or_empty().len() == 1;
        let is_infiniband = port.link() == Fact::Known(Link::InfiniBand);
        let gid = port
            .look_at_gids(|table| table.entry(self.gid_index))
            .flatten();
        let roce_gid = gid.filter(|_| port.is_roce());
        // A pod gets any one of a card's virtual functions.
        let card = device.function.physfn().known().or(device.function.pci());
        PortFacts {
            name: if has_one_port {
                self.device.clone()
            } else {
                format!("{}:{}", self.device, self.port)
            }
            .into(),
            link: link_name(device, port).into(),
            place: card.map(|address| format!("{address}:{}", self.port).into()),
            subnet: match is_infiniband {
                true => gid.map(|it| network(it.address, 64)),
                false => roce_gid.and_then(|it| subnet_of(it.address)),
            },
            gid_kind: roce_gid.map(kind_of),
            partition: port
                .pkey_at(self.pkey_index)
                .filter(|_| is_infiniband)
                .map(|it| it & !FULL_MEMBER),
            manager: is_infiniband.then(|| port.sm_lid().known()).flatten(),
            megabits: port.gigabits().known().map(|it| (it * 1000.0) as u32),
            mtu: None,
            class: match (self.traffic_class, self.service_level) {
                (0, 0) => None,
                (0, level) => Some(format!("NCCL_IB_SL={level}").into()),
                (class, _) => Some(format!("NCCL_IB_TC={class}").into()),
            },
            sends_datagrams: false,
            why_untried: port
                .is_iwarp()
                .then(|| "iWARP connects only through rdma_cm".into()),
        }
    }
}

fn link_name(device: &Device, port: &Port) -> &'static str {
    match port.link().known() {
        _ if device.is_efa() => "EFA",
        _ if port.is_iwarp() => "iWARP",
        link => link.unwrap_or(Link::Unknown).sysfs_name(),
    }
}

fn kind_of(gid: GidEntry) -> Text {
    let family = match gid.address.to_ipv4_mapped() {
        Some(_) => "IPv4",
        None if gid.address.is_unicast_link_local() => "a link-local address",
        None => "IPv6",
    };
    let version = gid.roce_version.map(|it| format!("RoCE v{it} and "));
    (version.unwrap_or_default() + family).into()
}

/// `None` for an address that no interface here has.
fn subnet_of(gid: Ipv6Addr) -> Option<Text> {
    let as_gid = |address: SockaddrStorage| {
        let ipv4 = address.as_sockaddr_in().map(|it| it.ip().to_ipv6_mapped());
        ipv4.or(address.as_sockaddr_in6().map(|it| it.ip()))
    };
    let interface = getifaddrs()
        .ok()?
        .find(|it| it.address.and_then(as_gid) == Some(gid))?;
    let host_bits = as_gid(interface.netmask?)?.to_bits().trailing_zeros();
    Some(network(gid, host_bits))
}

/// Such as `10.1.0.0/16`.
fn network(address: Ipv6Addr, host_bits: u32) -> Text {
    let mask = u128::MAX.checked_shl(host_bits).unwrap_or(0);
    match Ipv6Addr::from_bits(address.to_bits() & mask).to_canonical() {
        IpAddr::V4(network) => format!("{network}/{}", 32u32.saturating_sub(host_bits)),
        IpAddr::V6(network) => format!("{network}/{}", 128 - host_bits),
    }
    .into()
}
