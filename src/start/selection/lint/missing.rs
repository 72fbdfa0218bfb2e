//! The error for a term that names a device which is not there.

use anyhow::{Result, bail};

use super::advice::Adviser;
use super::doubts::as_second_value;
use crate::start::host::{Class, Device, Host};
use crate::start::phrase::{first_few, quote, suggestion};
use crate::start::selection::eval::{Author, Evaluator, Match, Names, Scope, every_name};
use crate::start::selection::syntax::{Allowance, Part, Selection, Term, mistake_in, parse_term};

const DEVICES_SHOWN: usize = 24;

/// Fails if `selection` includes something that this host does not have, or that is outside `scope`.
pub(crate) fn check_exists(
    evaluator: &Evaluator,
    selection: &Selection,
    scope: Scope,
) -> Result<()> {
    let mut previous = None;
    for term in &selection.include {
        check_term(evaluator, term, previous, scope)?;
        previous = Some(term);
    }
    Ok(())
}

fn check_term(
    evaluator: &Evaluator,
    term: &Term,
    previous: Option<&Term>,
    scope: Scope,
) -> Result<()> {
    let (host, names) = (evaluator.host, &evaluator.names);
    let adviser = Adviser::for_host_of(evaluator, true);
    if let Some(mistake) = mistake_in(term)
        && !term.all_parts().any(|part| is_some_devices(names, part))
    {
        let (text, existing) = (quote(&term.text), what_exists(host, scope));
        bail!("no device matches {text} ({mistake}); {existing}");
    }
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
            None => {
                let second_value = previous.and_then(|it| second_value_hint(it, term));
                let advice = adviser.on(part).map(|advice| format!(" ({advice})"));
                let hint = second_value
                    .or(advice)
                    .unwrap_or_else(|| hint(host, scope, part));
                bail!("no device matches {text}{hint}; {existing}")
            }
        }
    }
    Ok(())
}

fn is_some_devices(names: &Names, part: &Part) -> bool {
    let hits = names.find(part, Author::Container).unwrap_or_default();
    hits.iter().any(|hit| hit.matched == Match::Yes)
}

/// `None` if the part is a set.
fn named_by<'host>(
    host: &'host Host,
    names: &Names<'host>,
    part: &Part,
) -> Option<Vec<&'host Device>> {
    if !part.names_devices() {
        return None;
    }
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

/// For the `ethernet` of `link=ib,ethernet`.
fn second_value_hint(previous: &Term, term: &Term) -> Option<String> {
    let meant = as_second_value(previous, term)?;
    parse_term(&meant, &mut Allowance::full()).ok()?;
    Some(format!(
        " (for a second value, write {},{meant})",
        previous.text
    ))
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
