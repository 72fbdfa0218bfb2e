//! The IP interface over which NCCL's ranks meet. Without one it does not start, even for RDMA.

use std::collections::BTreeSet;

use nix::ifaddrs::{InterfaceAddress, getifaddrs};
use nix::net::if_::InterfaceFlags;

use super::name_list::NameList;
use super::settings::NcclSettings;
use crate::check::failure::DEVICES_SHOWN;
use crate::check::libraries::usage::{Fault, Reason};
use crate::phrase::first_few;

const INTERFACES: &str = "NCCL_SOCKET_IFNAME";
const FAMILY: &str = "NCCL_SOCKET_FAMILY";

/// For the network of this process. With no list, NCCL takes any interface that there is.
pub(super) fn no_interface(settings: &NcclSettings) -> Option<Fault> {
    // NCCL passes over a value of one character.
    let list = NameList::parse(settings.text(INTERFACES).filter(|it| it.len() > 1)?);
    let family = settings.text(FAMILY);
    let usable = getifaddrs()
        .ok()?
        .filter(|it| has_address(it, family))
        .filter(|it| {
            it.flags.contains(InterfaceFlags::IFF_RUNNING) || !settings.release.needs_carrier()
        });
    let names = BTreeSet::from_iter(usable.map(|it| it.interface_name));
    if names.iter().any(|name| list.takes(name, None)) {
        return None;
    }
    let remedy = match names.is_empty() {
        true => "give the job a network".to_owned(),
        false => format!(
            "unset it, or name one of {}",
            first_few(&names, 2 * DEVICES_SHOWN)
        ),
    };
    let cause = format!(
        "{} names no interface that is up and has an address",
        settings.shown(INTERFACES)
    );
    Some(Reason::Mistake.for_error(cause, remedy))
}

fn has_address(interface: &InterfaceAddress, family: Option<&str>) -> bool {
    let Some(address) = interface.address else {
        return false;
    };
    let is_ipv4 = address.as_sockaddr_in().is_some();
    let is_ipv6 = address
        .as_sockaddr_in6()
        .is_some_and(|it| !it.ip().is_loopback());
    match family {
        Some("AF_INET") => is_ipv4,
        Some("AF_INET6") => is_ipv6,
        _ => is_ipv4 || is_ipv6,
    }
}
