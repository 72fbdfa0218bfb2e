//! Finding the devices that a part names. Each table is built on first use, so that N names on N
//! devices take linear time, and a request by address reads no name at all.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::hash::Hash;

use super::{Hit, Match, Part};
use crate::host::{Device, Fact, Guid, Host, PciAddress};

/// Who wrote a selection, which decides whose network interface a name means first.
#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    Container,
    Administrator,
}

pub struct Names<'host> {
    host: &'host Host,
    own: OnceCell<Table<'host, String>>,
    container_interfaces: OnceCell<Table<'host, String>>,
    host_interfaces: OnceCell<Table<'host, String>>,
    addresses: OnceCell<Table<'host, PciAddress>>,
    guids: OnceCell<Table<'host, Guid>>,
}

impl<'host> Names<'host> {
    pub fn of(host: &'host Host) -> Self {
        Self {
            host,
            own: OnceCell::new(),
            container_interfaces: OnceCell::new(),
            host_interfaces: OnceCell::new(),
            addresses: OnceCell::new(),
            guids: OnceCell::new(),
        }
    }

    /// The devices that `part` names, in index order. `None` if it is a set.
    pub fn find(&self, part: &Part, author: Author) -> Option<Vec<Hit<'host>>> {
        let devices = self.host.devices();
        let mut hits = match part {
            Part::Indices(range) => {
                let end = range.end().saturating_add(1).min(devices.len());
                let in_range = devices.get(*range.start()..end).unwrap_or_default();
                in_range.iter().map(Hit::sure).collect()
            }
            Part::Name(name) => self.find_name(name, author),
            Part::Pci(address) => self.table(&self.addresses, address_of).find(address),
            Part::Guid(guid) => self.table(&self.guids, guid_of).find(guid),
            _ => return None,
        };
        // A device can turn up twice, and then the surer hit is the one that stays.
        hits.sort_by_key(|hit| (hit.device.index, hit.matched.negated()));
        hits.dedup_by_key(|hit| hit.device.index);
        Some(hits)
    }

    /// Whether `name` means the same device in every network namespace, as an interface does not.
    pub fn is_own_name(&self, name: &String) -> bool {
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
        let mut hits = first.find(name);
        if hits.iter().all(|hit| hit.matched != Match::Yes) {
            hits.extend(second.find(name));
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
pub fn own_names(device: &Device) -> Vec<&str> {
    let mut names = Vec::from_iter(device.name());
    names.push(device.verbs_name());
    if !device.function.is_parentless() {
        names.push(device.function.address());
    }
    names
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
        let mut hits = Vec::new();
        for &device in self.by_key.get(key).into_iter().flatten() {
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
