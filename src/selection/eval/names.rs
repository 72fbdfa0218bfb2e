//! Finding the devices that a part names. Each table is built on first use, so that N names on N
//! devices take linear time, and a request by address reads no name at all.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::hash::Hash;

use super::matches::{Hit, Match};
use crate::host::{Device, Fact, Guid, Host, PciAddress};
use crate::selection::syntax::Part;

const ANY_CASE: glob::MatchOptions = glob::MatchOptions {
    case_sensitive: false,
    require_literal_separator: false,
    require_literal_leading_dot: false,
};

/// Who wrote a selection, which decides whose network interface a name means first.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Author {
    Container,
    Administrator,
}

pub(crate) struct Names<'host> {
    host: &'host Host,
    own: OnceCell<Table<'host, String>>,
    container_interfaces: OnceCell<Table<'host, String>>,
    host_interfaces: OnceCell<Table<'host, String>>,
    upper_interfaces: OnceCell<Table<'host, String>>,
    addresses: OnceCell<Table<'host, PciAddress>>,
    guids: OnceCell<Table<'host, Guid>>,
}

impl<'host> Names<'host> {
    pub(crate) fn of(host: &'host Host) -> Self {
        Self {
            host,
            own: OnceCell::new(),
            container_interfaces: OnceCell::new(),
            host_interfaces: OnceCell::new(),
            upper_interfaces: OnceCell::new(),
            addresses: OnceCell::new(),
            guids: OnceCell::new(),
        }
    }

    /// The devices that a name or a glob matches, in index order. `None` for any other part.
    pub(crate) fn find(&self, part: &Part, author: Author) -> Option<Vec<Hit<'host>>> {
        let devices = self.host.devices();
        let mut hits = match part {
            Part::Indices(range) => {
                let end = range.end().saturating_add(1).min(devices.len());
                let in_range = devices.get(*range.start()..end).unwrap_or_default();
                in_range.iter().map(Hit::sure).collect()
            }
            Part::Name(name) => self.find_name(name, author),
            Part::Glob(pattern) => self.find_glob(pattern, author),
            Part::Pci(address) => self.table(&self.addresses, address_of).find(address),
            Part::Guid(guid) => self.table(&self.guids, guid_of).find(guid),
            _ => return None,
        };
        Hit::put_in_order(&mut hits);
        Some(hits)
    }

    /// Whether `name` means the same device in every network namespace, as an interface does not.
    pub(crate) fn is_own_name(&self, name: &String) -> bool {
        !self.find_own_name(name).is_empty()
    }

    fn find_own_name(&self, name: &String) -> Vec<Hit<'host>> {
        self.table(&self.own, |device| {
            Fact::Known(lower_case(own_names(device)))
        })
        .find(name)
    }

    /// The first kind of name that any device answers to decides, so that one name never means two
    /// things.
    fn find_name(&self, name: &String, author: Author) -> Vec<Hit<'host>> {
        let own = self.find_own_name(name);
        if !own.is_empty() {
            return own;
        }
        self.find_interface(author, |table| table.find(name))
    }

    pub(crate) fn matches_own_name(&self, pattern: &glob::Pattern) -> bool {
        !self.find_own_glob(pattern).is_empty()
    }

    fn find_glob(&self, pattern: &glob::Pattern, author: Author) -> Vec<Hit<'host>> {
        let own = self.find_own_glob(pattern);
        if !own.is_empty() {
            return own;
        }
        self.find_interface(author, |table| table.find_glob(pattern))
    }

    /// Addresses are tried only for a pattern with a colon, or `*0` would match most of them.
    fn find_own_glob(&self, pattern: &glob::Pattern) -> Vec<Hit<'host>> {
        let matches = |name: &str| pattern.matches_with(name, ANY_CASE);
        let mut hits = self.devices_where(|device| matches(device.name().unwrap_or_default()));
        if pattern.as_str().contains(':') {
            hits.extend(self.devices_where(|device| {
                let spellings = device.function.own_pci().map(PciAddress::spellings);
                spellings.iter().flatten().any(|address| matches(address))
            }));
        } else if hits.is_empty() && pattern.as_str().starts_with("uverbs") {
            hits = self.devices_where(|device| matches(device.verbs_name()));
        } else if hits.is_empty() && pattern.as_str().contains(".sf") {
            hits = self.devices_where(|device| matches(device.function.address()));
        }
        hits
    }

    fn devices_where(&self, holds: impl Fn(&Device) -> bool) -> Vec<Hit<'host>> {
        let devices = self.host.devices().iter();
        devices.filter(|it| holds(it)).map(Hit::sure).collect()
    }

    /// A device's own interfaces come before those that are stacked on one, such as a bond.
    fn find_interface(
        &self,
        author: Author,
        find: impl Fn(&Table<'host, String>) -> Vec<Hit<'host>>,
    ) -> Vec<Hit<'host>> {
        let in_container = self.table(&self.container_interfaces, |device| {
            device.interfaces().map(lower_case)
        });
        let on_host = self.table(&self.host_interfaces, |device| {
            device.host_interfaces().map(lower_case)
        });
        let (first, second) = match author {
            Author::Container => (in_container, on_host),
            Author::Administrator => (on_host, in_container),
        };
        let mut hits = find(first);
        if is_unsure(&hits) {
            hits.extend(find(second));
        }
        if is_unsure(&hits) {
            hits.extend(find(self.table(&self.upper_interfaces, |device| {
                device.upper_interfaces().map(lower_case)
            })));
        }
        hits
    }

    fn table<'a, K: Eq + Hash>(
        &self,
        cell: &'a OnceCell<Table<'host, K>>,
        keys_of: fn(&Device) -> Fact<Vec<K>>,
    ) -> &'a Table<'host, K> {
        cell.get_or_init(|| Table::build(self.host, keys_of))
    }
}

/// The names that are the same in every network namespace.
fn own_names(device: &Device) -> Vec<&str> {
    let mut names = Vec::from_iter(device.name());
    names.push(device.verbs_name());
    if !device.function.is_parentless() {
        names.push(device.function.address());
    }
    names
}

/// Its own names, then its interfaces.
pub(crate) fn every_name(device: &Device) -> Vec<&str> {
    let mut names = own_names(device);
    let lists = [
        device.interfaces(),
        device.host_interfaces(),
        device.upper_interfaces(),
    ];
    for interfaces in lists {
        names.extend(interfaces.or_empty().iter().map(String::as_str));
    }
    names
}

fn is_unsure(hits: &[Hit]) -> bool {
    hits.iter().all(|hit| hit.matched != Match::Yes)
}

fn lower_case(names: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    names
        .into_iter()
        .map(|name| name.as_ref().to_ascii_lowercase())
        .collect()
}

fn address_of(device: &Device) -> Fact<Vec<PciAddress>> {
    Fact::Known(Vec::from_iter(device.function.own_pci()))
}

fn guid_of(device: &Device) -> Fact<Vec<Guid>> {
    device.guid().map(|guid| vec![guid])
}

/// The devices by one kind of name.
struct Table<'host, K> {
    by_key: HashMap<K, Vec<&'host Device>>,
    /// Any name might be theirs. A held device is not among them, or every name would report it.
    unreadable: Vec<&'host Device>,
}

impl<'host, K: Eq + Hash> Table<'host, K> {
    fn build(host: &'host Host, keys_of: fn(&Device) -> Fact<Vec<K>>) -> Self {
        let mut table = Self {
            by_key: HashMap::new(),
            unreadable: Vec::new(),
        };
        for device in host.devices() {
            let keys = keys_of(device);
            if keys.is_unreadable() {
                table.unreadable.push(device);
            }
            for key in keys.known().unwrap_or_default() {
                table.by_key.entry(key).or_default().push(device);
            }
        }
        table
    }

    fn find(&self, key: &K) -> Vec<Hit<'host>> {
        self.hits(self.by_key.get(key))
    }

    fn hits<'a>(
        &'a self,
        lists: impl IntoIterator<Item = &'a Vec<&'host Device>>,
    ) -> Vec<Hit<'host>> {
        let mut hits = Vec::new();
        for &device in lists.into_iter().flatten() {
            hits.push(Hit::sure(device));
        }
        for &device in &self.unreadable {
            hits.push(Hit {
                device,
                matched: Match::Unknown,
            });
        }
        hits
    }
}

impl<'host> Table<'host, String> {
    fn find_glob(&self, pattern: &glob::Pattern) -> Vec<Hit<'host>> {
        let matching = self.by_key.iter().filter(|(name, _)| pattern.matches(name));
        self.hits(matching.map(|(_, devices)| devices))
    }
}
