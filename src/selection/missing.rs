//! The error for a term that names a device which is not there.

use anyhow::{Result, bail};

use super::names::{Names, own_names};
use super::{Author, Match, Part, Scope, Term};
use crate::host::{Class, Device, Host};
use crate::phrase::{first_few, quote, suggestion};

const DEVICES_SHOWN: usize = 24;

pub fn check<'host>(
    host: &'host Host,
    names: &Names<'host>,
    term: &Term,
    scope: Scope,
) -> Result<()> {
    for part in &term.parts {
        if let Part::Near(address) = part
            && host.pci_function(*address).is_none()
        {
            bail!(
                "{}: this host has no PCI device {address}; `lspci -D` lists the addresses",
                quote(&term.text)
            );
        }
        let Some(found) = named_by(host, names, part) else {
            continue;
        };
        if found.iter().any(|device| scope.includes(device)) {
            continue;
        }
        let (text, existing) = (quote(&term.text), what_exists(host, scope));
        match found.first() {
            Some(device) => bail!(
                "{text} names {}, which is no Mellanox device; select it with {} ({existing})",
                device.label(),
                Scope::AllVendors.variable()
            ),
            None => bail!(
                "no device matches {text}{}; {existing}",
                hint(host, scope, part)
            ),
        }
    }
    Ok(())
}

/// `None` if the part is a set.
fn named_by<'host>(
    host: &'host Host,
    names: &Names<'host>,
    part: &Part,
) -> Option<Vec<&'host Device>> {
    // Indices have no gaps, and Mellanox's come first, so a range exists if its end does.
    if let Part::Indices(range) = part {
        return Some(Vec::from_iter(host.devices().get(*range.end())));
    }
    let hits = names.find(part, Author::Container)?.into_iter();
    Some(
        hits.filter(|hit| hit.matched == Match::Yes)
            .map(|hit| hit.device)
            .collect(),
    )
}

fn hint(host: &Host, scope: Scope, part: &Part) -> String {
    let devices: Vec<_> = host
        .devices()
        .iter()
        .filter(|device| scope.includes(device))
        .collect();
    match part {
        Part::Name(name) if name == "none" || name == "void" => {
            format!(" ({name} must stand alone)")
        }
        Part::Name(name) => {
            let known = devices.iter().flat_map(|device| every_name(device));
            suggestion(name, known.chain(["all", "allocated", "none"]))
        }
        Part::Pci(address) => suggestion(
            &address.to_string(),
            devices.iter().map(|device| device.function.address()),
        ),
        Part::Guid(_) if devices.iter().any(|device| device.is_out_of_sight()) => {
            " (a held device shows no GUID)".to_owned()
        }
        Part::Guid(guid) => {
            let known = devices.iter().filter_map(|device| device.guid().known());
            suggestion(&guid.to_string(), known.map(|known| known.to_string()))
        }
        _ => String::new(),
    }
}

fn every_name(device: &Device) -> Vec<&str> {
    let mut names = own_names(device);
    for interfaces in [device.interfaces(), device.host_interfaces()] {
        names.extend(interfaces.or_empty().iter().map(String::as_str));
    }
    names
}

fn what_exists(host: &Host, scope: Scope) -> String {
    let in_scope = host
        .devices()
        .iter()
        .filter(|device| scope.includes(device));
    let listed = first_few(
        in_scope.map(|device| format!("{} = {}", device.index, device.label())),
        DEVICES_SHOWN,
    );
    if !listed.is_empty() {
        format!("the devices are {listed}")
    } else if !host.devices().is_empty() {
        "this host has no Mellanox device".to_owned()
    } else if host.has_class(Class::Verbs) {
        "this host has no RDMA device".to_owned()
    } else {
        "this host shows no RDMA device, and ib_uverbs is not loaded (modprobe ib_uverbs)"
            .to_owned()
    }
}
