//! What discovery must read before a request can be judged, so that it reads no more.

use std::collections::BTreeSet;

use super::matcher::has_own_name;
use crate::model::{Facts, Inventory, PciAddress};
use crate::policy::Policy;
use crate::request::{Part, Request, Scope, Selection};

#[derive(Debug, Default, PartialEq)]
pub struct Needs {
    /// Of every device.
    pub facts: Facts,
    /// The targets of `near=`.
    pub pci: BTreeSet<PciAddress>,
    /// Whether a device's position matters.
    pub indices: bool,
}

/// The answer can grow once the facts are read: a name that turns out to be no RDMA name may be an interface.
pub fn needs(inventory: &Inventory, request: &Request, policy: &Policy) -> Needs {
    let mut needs = of_selections(
        vec![&request.selection, &policy.allow],
        inventory,
        request.scope,
        policy,
    );
    // The error for a device outside `allow` names it.
    if !policy.allow.is_all() {
        needs.facts |= Facts::NAME;
    }
    needs
}

pub fn of_allow(inventory: &Inventory, policy: &Policy) -> Facts {
    of_selections(vec![&policy.allow], inventory, Scope::AllVendors, policy).facts
}

fn of_selections<'a>(
    mut pending: Vec<&'a Selection>,
    inventory: &Inventory,
    scope: Scope,
    policy: &'a Policy,
) -> Needs {
    let mut needs = Needs::default();
    let governed = inventory
        .devices
        .iter()
        .filter(|device| scope.governs(device));
    let names_are_known = inventory
        .devices
        .iter()
        .all(|device| device.known.contains(Facts::NAME));
    let mut seen_groups = BTreeSet::new();
    while let Some(selection) = pending.pop() {
        for part in selection.parts() {
            // The error for a missing device lists the names of those that exist.
            let names_unless = |exists: bool| if exists { Facts::empty() } else { Facts::NAME };
            needs.facts |= match part {
                Part::All | Part::Allocated => Facts::empty(),
                Part::Indices(range) => {
                    needs.indices = true;
                    names_unless(governed.clone().nth(*range.end()).is_some())
                }
                Part::Pci(address) => names_unless(
                    governed
                        .clone()
                        .any(|it| it.function.own_pci() == Some(*address)),
                ),
                Part::Name(name)
                    if names_are_known
                        && !inventory.devices.iter().any(|it| has_own_name(it, name)) =>
                {
                    Facts::NAME | Facts::INTERFACES
                }
                Part::Name(_) | Part::Glob(_) => Facts::NAME,
                Part::Guid(_) => Facts::GUID,
                Part::Link(_) => Facts::LINK,
                Part::Kind(_) => Facts::KIND,
                Part::Driver(_) => Facts::DRIVER,
                Part::Vendor(_) => Facts::VENDOR,
                Part::Numa(_) => Facts::NUMA,
                Part::State(_) => Facts::PORT_STATE,
                Part::MinRate(_) => Facts::RATE,
                Part::Near(address) => {
                    needs.pci.insert(*address);
                    Facts::STATUS | Facts::NUMA
                }
                Part::Group(name) => {
                    pending.extend(policy.groups.get(name).filter(|_| seen_groups.insert(name)));
                    Facts::empty()
                }
            };
        }
    }
    needs
}
