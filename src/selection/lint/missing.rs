//! The error for a term that names a device which is not there.

use anyhow::{Result, bail};

use super::advice::Adviser;
use super::doubts::as_second_value;
use crate::host::{Class, Device, Host};
use crate::phrase::{first_few, quote, suggestion};
use crate::selection::eval::{Author, Evaluator, Match, Names, Scope, every_name};
use crate::selection::syntax::{Allowance, Part, Selection, Term, mistake_in, parse_term};

const DEVICES_SHOWN: usize = 24;

/// Fails if `selection` includes something that this host does not have, or that is outside
/// `scope`. `picked` gives the devices that a scheduler has given the container. If there are any, the
/// error offers no others.
pub(crate) fn check_exists<'host>(
    evaluator: &Evaluator<'host, '_>,
    selection: &Selection,
    scope: Scope,
    picked: &dyn Fn() -> Vec<&'host Device>,
) -> Result<()> {
    let mut previous = None;
    for term in &selection.include {
        check_term(evaluator, term, previous, scope, picked)?;
        previous = Some(term);
    }
    Ok(())
}

fn check_term<'host>(
    evaluator: &Evaluator<'host, '_>,
    term: &Term,
    previous: Option<&Term>,
    scope: Scope,
    picked: &dyn Fn() -> Vec<&'host Device>,
) -> Result<()> {
    let (host, names) = (evaluator.host, &evaluator.names);
    let on_offer = || OnOffer::of(host, scope, picked());
    if let Some(mistake) = mistake_in(term)
        && !term.all_parts().any(|part| is_some_devices(names, part))
    {
        let (text, existing) = (quote(&term.text), on_offer().text(host));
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
        let (text, existing) = (quote(&term.text), on_offer().text(host));
        match found.first() {
            Some(device) => bail!(
                "{text} names {}, which is no Mellanox device; select it with {} ({existing})",
                device.label(),
                Scope::AllVendors.variable()
            ),
            None => {
                let second_value = previous.and_then(|it| second_value_hint(it, term));
                let devices = on_offer().devices;
                let adviser = Adviser::new(devices.clone(), evaluator.groups, true);
                let advice = adviser.on(part).map(|advice| format!(" ({advice})"));
                let hint = second_value
                    .or(advice)
                    .unwrap_or_else(|| hint(&devices, part));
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

fn hint(devices: &[&Device], part: &Part) -> String {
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

/// The devices that an error may name.
struct OnOffer<'host> {
    devices: Vec<&'host Device>,
    are_picked: bool,
}

impl<'host> OnOffer<'host> {
    fn of(host: &'host Host, scope: Scope, mut devices: Vec<&'host Device>) -> Self {
        devices.retain(|device| scope.includes(device));
        let are_picked = !devices.is_empty();
        if !are_picked {
            devices.extend(
                host.devices()
                    .iter()
                    .filter(|device| scope.includes(device)),
            );
        }
        Self {
            devices,
            are_picked,
        }
    }

    fn text(&self, host: &Host) -> String {
        let listed = first_few(
            self.devices.iter().map(|it| it.index_and_label()),
            DEVICES_SHOWN,
        );
        if self.are_picked {
            format!("the container was given {listed}")
        } else if !listed.is_empty() {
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
}
