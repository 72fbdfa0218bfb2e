//! The IP addresses of the hook's network namespace and of the container's, to compare GIDs with.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::net::Ipv6Addr;

use nix::ifaddrs::getifaddrs;
use nix::net::if_::{InterfaceFlags, if_nameindex};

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
    /// `left_the_host` says that the container may have another network than the host's.
    pub(crate) fn holders(&self, left_the_host: bool) -> Holders<'_> {
        Holders {
            hooks: self.hooks.get_or_init(of_this_thread),
            containers: self.containers(),
            left_the_host,
        }
    }

    /// NVIDIA's OFED shows a thread only the GIDs of its own network namespace, whichever sysfs it
    /// reads. `None` if the container's cannot be entered.
    pub(crate) fn as_the_container_sees<T: Send>(
        &self,
        look: impl FnOnce() -> T + Send,
    ) -> Option<T> {
        match self.other_network() {
            Some(network) => namespace::inside(network, || Ok(look())).ok(),
            None => Some(look()),
        }
    }

    /// Whether the container's network has nothing but a loopback interface, as before an engine
    /// has connected it.
    pub(crate) fn is_unconnected(&self) -> bool {
        let count =
            self.as_the_container_sees(|| if_nameindex().map_or(0, |list| list.iter().count()));
        count.is_none_or(|count| count <= 1)
    }

    pub(crate) fn is_hooks_own(&self) -> bool {
        self.other_network().is_none()
    }

    fn other_network(&self) -> Option<&Network> {
        self.network.as_ref().filter(|network| !network.is_own())
    }

    /// `None` if they are the hook's own.
    fn containers(&self) -> Option<&AddressSet> {
        let containers = self.containers.get_or_init(|| {
            let network = self.other_network()?;
            let addresses = namespace::inside(network, || Ok(of_this_thread()));
            Some(addresses.unwrap_or_default())
        });
        containers.as_ref()
    }
}

/// Tells whose interface has a GID's address.
pub(crate) struct Holders<'a> {
    hooks: &'a AddressSet,
    /// `None` if they are the hook's own.
    containers: Option<&'a AddressSet>,
    left_the_host: bool,
}

impl Holders<'_> {
    pub(crate) fn of(&self, gid: Ipv6Addr) -> Holder {
        // The kernel lists a routable GID only while some interface has its address.
        let is_routable = Reach::of(gid) == Reach::Routable;
        let containers = match self.containers {
            Some(containers) => containers,
            None if is_routable && !self.left_the_host => return Holder::Container,
            None => self.hooks,
        };
        if containers.contains(&gid) {
            Holder::Container
        } else if is_routable || self.hooks.contains(&gid) {
            Holder::Host
        } else {
            Holder::Nobody
        }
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
