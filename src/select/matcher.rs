//! The meaning of each kind of term. A result has one flag for each device, in index order.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::near;
use crate::model::{Device, Inventory, PciAddress, Port};
use crate::policy::Policy;
use crate::request::{Part, Selection, Term};

pub struct Matcher<'a> {
    inventory: &'a Inventory,
    policy: &'a Policy,
    allocated: &'a [String],
    /// The devices that `near=` chooses among.
    within_reach: Vec<bool>,
    /// The policy means the host's interfaces; a request means the container's first.
    prefers_host_interfaces: bool,
    /// Whether a port's property matches a device whose ports are out of sight. It does wherever that keeps the
    /// device selected, so that a held one is reported as held instead of being dropped in silence.
    matches_in_doubt: bool,
    /// Without these, groups that share groups would take exponential time.
    groups: HashMap<(String, bool), Vec<bool>>,
    allocated_devices: Option<Vec<bool>>,
}

impl<'a> Matcher<'a> {
    pub fn for_request(
        inventory: &'a Inventory,
        policy: &'a Policy,
        allocated: &'a [String],
        within_reach: Vec<bool>,
    ) -> Self {
        Self {
            allocated,
            prefers_host_interfaces: false,
            ..Self::for_policy(inventory, policy, within_reach)
        }
    }

    pub fn for_policy(
        inventory: &'a Inventory,
        policy: &'a Policy,
        within_reach: Vec<bool>,
    ) -> Self {
        Self {
            inventory,
            policy,
            allocated: &[],
            within_reach,
            prefers_host_interfaces: true,
            matches_in_doubt: true,
            groups: HashMap::new(),
            allocated_devices: None,
        }
    }

    pub fn selection(&mut self, selection: &Selection) -> Result<Vec<bool>> {
        let mut members = self.each(|_| false);
        for term in &selection.include {
            members
                .iter_mut()
                .zip(self.term(term)?)
                .for_each(|(member, matched)| *member |= matched);
        }
        for term in &selection.exclude {
            members
                .iter_mut()
                .zip(self.exclusion(term)?)
                .for_each(|(member, matched)| *member &= !matched);
        }
        Ok(members)
    }

    pub fn exclusion(&mut self, term: &Term) -> Result<Vec<bool>> {
        self.matches_in_doubt = !self.matches_in_doubt;
        let matched = self.term(term);
        self.matches_in_doubt = !self.matches_in_doubt;
        matched
    }

    pub fn term(&mut self, term: &Term) -> Result<Vec<bool>> {
        // `near=` comes last, so that it chooses among what the other parts leave.
        let (nears, others): (Vec<_>, Vec<_>) = term
            .parts
            .iter()
            .partition(|part| matches!(part, Part::Near(_)));
        let mut matched = self.each(|_| true);
        for part in others.into_iter().chain(nears) {
            let by_part = self.part(part, &matched)?;
            matched
                .iter_mut()
                .zip(by_part)
                .for_each(|(matched, by_part)| *matched &= by_part);
        }
        Ok(matched)
    }

    fn part(&mut self, part: &Part, candidates: &[bool]) -> Result<Vec<bool>> {
        const ANY_CASE: glob::MatchOptions = glob::MatchOptions {
            case_sensitive: false,
            require_literal_separator: false,
            require_literal_leading_dot: false,
        };
        Ok(match part {
            Part::All => self.each(|_| true),
            Part::Indices(range) => (0..self.inventory.devices.len())
                .map(|index| range.contains(&index))
                .collect(),
            Part::Name(name) => self.named(name),
            Part::Pci(address) => self.each(|device| device.function.own_pci() == Some(*address)),
            Part::Guid(guid) => self.each(|device| device.guid == Some(*guid)),
            Part::Glob(pattern) => {
                self.each(|device| pattern.matches_with(device.name(), ANY_CASE))
            }
            Part::Link(link) => self.each(|device| {
                device.has_link(*link)
                    || (self.in_doubt(device) && device.function.link_by_class().is_none())
            }),
            Part::Kind(kind) => self.each(|device| device.function.kind() == *kind),
            Part::Driver(name) => self.each(|device| {
                device
                    .function
                    .driver
                    .as_ref()
                    .is_some_and(|it| is_driver(it, name))
            }),
            Part::Vendor(vendor) => self.each(|device| device.function.vendor == Some(*vendor)),
            Part::Numa(node) => self.each(|device| device.function.numa == Some(*node)),
            Part::State(state) => self.by_port(|port| port.is_in(state)),
            Part::MinRate(rate) => self.by_port(|port| port.gigabits() >= Some(*rate)),
            Part::Near(address) => {
                let devices = self
                    .inventory
                    .devices
                    .iter()
                    .zip(candidates)
                    .zip(&self.within_reach);
                let candidates = devices
                    .map(|((device, matched), in_reach)| (*matched && *in_reach).then_some(device));
                near::nearest(self.inventory.pci_function(*address), candidates)
            }
            Part::Allocated => self.allocated(),
            Part::Group(name) => self.group(name)?,
        })
    }

    /// The first kind of name that any device answers to decides, so that one name never means two things.
    fn named(&self, name: &str) -> Vec<bool> {
        let on = |interfaces: &[String]| {
            interfaces
                .iter()
                .any(|interface| interface.eq_ignore_ascii_case(name))
        };
        let own = self.each(|device| has_own_name(device, name));
        if own.contains(&true) {
            return own;
        }
        let in_container = self.each(|device| on(&device.function.interfaces));
        let on_host = self.each(|device| on(&device.host_interfaces));
        let (first, second) = if self.prefers_host_interfaces {
            (on_host, in_container)
        } else {
            (in_container, on_host)
        };
        if first.contains(&true) { first } else { second }
    }

    fn allocated(&mut self) -> Vec<bool> {
        let (inventory, allocated) = (self.inventory, self.allocated);
        let find = || {
            let addresses: HashSet<_> = allocated
                .iter()
                .filter_map(|id| PciAddress::parse(id))
                .collect();
            let names: HashSet<_> = allocated.iter().map(String::as_str).collect();
            let is_allocated = |device: &Device| match device.function.own_pci() {
                Some(address) => addresses.contains(&address),
                None => {
                    !device.function.is_parentless() && names.contains(device.function.address())
                }
            };
            inventory.devices.iter().map(is_allocated).collect()
        };
        self.allocated_devices.get_or_insert_with(find).clone()
    }

    fn group(&mut self, name: &str) -> Result<Vec<bool>> {
        let key = (name.to_owned(), self.matches_in_doubt);
        if let Some(members) = self.groups.get(&key) {
            return Ok(members.clone());
        }
        let asked_by_policy = std::mem::replace(&mut self.prefers_host_interfaces, true);
        let members = self.selection(self.policy.group(name)?)?;
        self.prefers_host_interfaces = asked_by_policy;
        self.groups.insert(key, members.clone());
        Ok(members)
    }

    fn by_port(&self, matches: impl Fn(&Port) -> bool) -> Vec<bool> {
        self.each(|device| self.in_doubt(device) || device.ports.iter().any(&matches))
    }

    fn in_doubt(&self, device: &Device) -> bool {
        self.matches_in_doubt && device.is_hidden()
    }

    fn each(&self, matches: impl Fn(&Device) -> bool) -> Vec<bool> {
        self.inventory.devices.iter().map(matches).collect()
    }
}

/// The names that are the same in every network namespace.
pub fn own_names(device: &Device) -> impl Iterator<Item = &str> {
    let address = Some(device.function.address()).filter(|_| !device.function.is_parentless());
    [device.name(), &device.verbs.name]
        .into_iter()
        .chain(address)
        .filter(|name| !name.is_empty())
}

pub fn has_own_name(device: &Device, name: &str) -> bool {
    own_names(device).any(|own| own.eq_ignore_ascii_case(name))
}

/// sysfs names the PCI driver, while people often know the RDMA driver above it.
fn is_driver(pci_driver: &str, asked: &str) -> bool {
    pci_driver.eq_ignore_ascii_case(asked)
        || matches!(
            (pci_driver, asked),
            ("mlx4_core", "mlx4" | "mlx4_ib")
                | ("mlx5_core", "mlx5" | "mlx5_ib")
                | ("ice" | "i40e" | "iavf" | "idpf", "irdma")
                | ("bnxt_en", "bnxt_re")
        )
}
