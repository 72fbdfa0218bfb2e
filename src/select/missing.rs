//! The error for a term that names a device which is not there.

use anyhow::{Result, bail};

use super::matcher::{has_own_name, own_names};
use crate::model::{Class, Device, Inventory};
use crate::phrase::{first_few, quote, suggestion};
use crate::request::{Part, Scope, Term};

pub fn check(inventory: &Inventory, scope: Scope, term: &Term) -> Result<()> {
    let text = || quote(&term.text);
    for part in &term.parts {
        if let Part::Near(address) = part
            && inventory.pci_function(*address).is_none()
        {
            bail!(
                "{}: this host has no PCI device {address}; `lspci -D` lists the addresses",
                text()
            );
        }
        if !part.names_devices() {
            continue;
        }
        let found: Vec<_> = named_by(inventory, part).collect();
        if found.iter().any(|device| scope.governs(device)) {
            continue;
        }
        match found.first() {
            Some(device) => bail!(
                "{} names {}, which is no Mellanox device; select it with {} ({})",
                text(),
                device.label(),
                Scope::AllVendors,
                what_exists(inventory, scope)
            ),
            None => {
                bail!(
                    "no device matches {}{}; {}",
                    text(),
                    hint(inventory, scope, part),
                    what_exists(inventory, scope)
                )
            }
        }
    }
    Ok(())
}

/// Indices have no gaps, and Mellanox's come first, so a range exists if its end does.
fn named_by<'a>(inventory: &'a Inventory, part: &'a Part) -> impl Iterator<Item = &'a Device> {
    let is_named = move |(index, device): &(usize, &Device)| match part {
        Part::Indices(range) => index == range.end(),
        Part::Name(name) => {
            has_own_name(device, name) || interfaces(device).any(|it| it.eq_ignore_ascii_case(name))
        }
        Part::Pci(address) => device.function.own_pci() == Some(*address),
        Part::Guid(guid) => device.guid == Some(*guid),
        _ => false,
    };
    inventory
        .devices
        .iter()
        .enumerate()
        .filter(is_named)
        .map(|(_, device)| device)
}

fn interfaces(device: &Device) -> impl Iterator<Item = &str> {
    device
        .function
        .interfaces
        .iter()
        .chain(&device.host_interfaces)
        .map(String::as_str)
}

fn hint(inventory: &Inventory, scope: Scope, part: &Part) -> String {
    let devices = inventory
        .devices
        .iter()
        .filter(|device| scope.governs(device));
    match part {
        Part::Name(name) if matches!(name.as_str(), "none" | "void") => {
            format!(" ({name} must stand alone)")
        }
        Part::Name(name) => suggestion(
            name,
            devices
                .flat_map(|it| own_names(it).chain(interfaces(it)))
                .chain(["all", "allocated", "none"]),
        ),
        Part::Pci(address) => suggestion(
            &address.to_string(),
            devices.map(|device| device.function.address()),
        ),
        Part::Guid(_) if devices.clone().any(Device::is_hidden) => {
            " (a held device shows no GUID)".to_owned()
        }
        Part::Guid(guid) => suggestion(
            &guid.to_string(),
            devices.filter_map(|it| it.guid).map(|it| it.to_string()),
        ),
        _ => String::new(),
    }
}

fn what_exists(inventory: &Inventory, scope: Scope) -> String {
    let governed = inventory
        .devices
        .iter()
        .enumerate()
        .filter(|(_, device)| scope.governs(device));
    let listed = first_few(
        governed.map(|(index, device)| format!("{index} = {}", device.label())),
        24,
    );
    if !listed.is_empty() {
        format!("the devices are {listed}")
    } else if !inventory.devices.is_empty() {
        "this host has no Mellanox device".to_owned()
    } else if inventory.has_class(Class::Verbs) {
        "this host has no RDMA device".to_owned()
    } else {
        "this host shows no RDMA device, and ib_uverbs is not loaded (modprobe ib_uverbs)"
            .to_owned()
    }
}
