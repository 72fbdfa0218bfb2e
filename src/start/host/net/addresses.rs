//! The IP addresses of the hook's network namespace and of the container's, to compare GIDs with.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::net::Ipv6Addr;

use nix::ifaddrs::getifaddrs;
use nix::net::if_::InterfaceFlags;

use super::gid::{Holder, Reach};
use super::namespace;
use super::namespace::Network;

/// In a GID's form, where an IPv4 address is mapped into IPv6.
type AddressSet = HashSet<Ipv6Addr>;

/// Nothing is read until a GID is judged.
#[derive(Debug, Default)]
pub(crate) struct Addresses {
    /// `None` if the container is in the hook's network namespace.
    pub(crate) network: Option<Network>,
    hooks: OnceCell<AddressSet>,
    containers: OnceCell<Option<AddressSet>>,
}

impl Addresses {
    /// `left_the_host` says that the container's sysfs shows another network than the host's.
    pub(crate) fn holder_of(&self, gid: Ipv6Addr, left_the_host: bool) -> Holder {
        // The kernel lists a routable GID only while some interface has its address.
        let is_routable = Reach::of(gid) == Reach::Routable;
        let containers = match self.containers() {
            Some(containers) => containers,
            None if is_routable && !left_the_host => return Holder::Container,
            None => self.hooks(),
        };
        if containers.contains(&gid) {
            Holder::Container
        } else if is_routable || self.hooks().contains(&gid) {
            Holder::Host
        } else {
            Holder::Nobody
        }
    }

    fn hooks(&self) -> &AddressSet {
        self.hooks.get_or_init(of_this_thread)
    }

    /// `None` if they are the hook's own.
    fn containers(&self) -> Option<&AddressSet> {
        let containers = self.containers.get_or_init(|| {
            let network = self.network.as_ref().filter(|network| !network.is_own())?;
            let addresses = namespace::inside(network, || Ok(of_this_thread()));
            Some(addresses.unwrap_or_default())
        });
        containers.as_ref()
    }
}

fn of_this_thread() -> AddressSet {
    let mut addresses = AddressSet::new();
    for interface in getifaddrs().into_iter().flatten() {
        if let Some(address) = interface.address
            && interface.flags.contains(InterfaceFlags::IFF_UP)
        {
            addresses.extend(address.as_sockaddr_in().map(|v4| v4.ip().to_ipv6_mapped()));
            addresses.extend(address.as_sockaddr_in6().map(|v6| v6.ip()));
        }
    }
    addresses
}
