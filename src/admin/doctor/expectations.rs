//! The policy's `[expect]`: whether the node has the devices that it is meant to have.

use std::collections::BTreeMap;
use std::mem::discriminant;

use anyhow::Result;

use super::check::Check;
use super::finding::Finding;
use super::slips::has_slip;
use crate::host::{Device, Host, Kind, Link, Port, Status};
use crate::phrase::{counted, first_few, quote};
use crate::policy::{Expectation, Policy};
use crate::selection::{Author, Evaluator, Match, Members, Part, Selection, Term, Viewpoint};

const DEVICES_SHOWN: usize = 8;

pub(crate) fn check(host: &Host, policy: &Policy) -> Result<Vec<Finding>> {
    let mut evaluator = Evaluator::new(host, &policy.groups, Viewpoint::of_the_site());
    let mut findings = Vec::new();
    for Expectation { selection, least } in &policy.expect {
        let members = evaluator.members(selection)?;
        let devices = host.devices().iter();
        let is_in_a_pod = |device: &Device| {
            policy.leaves_devices_to_plugin()
                && device.status() == Status::Held
                && members.has(device) != Match::No
        };
        let count = devices
            .filter(|it| counts(it, &members) || is_in_a_pod(it))
            .count();
        if count >= *least {
            continue;
        }
        let mut message = format!(
            "the policy expects {} for {}, but the node has {count}",
            counted(*least, "usable device"),
            quote(&selection.to_string())
        );
        let gone = gone_devices(host, policy, selection)?;
        if !gone.is_empty() {
            message += &format!("; gone: {}", first_few(gone, DEVICES_SHOWN));
        }
        let near = near_misses(host, policy, selection, &members)?;
        if !near.is_empty() {
            message += &format!("; near misses: {}", first_few(near, DEVICES_SHOWN));
        }
        let remedy = "repair the node, or correct [expect]";
        findings.push(Finding {
            is_policys_fault: has_slip(selection, host, policy)?,
            ..Check::Expect.finding(message, remedy)
        });
    }
    Ok(findings)
}

fn counts(device: &Device, members: &Members) -> bool {
    members.has(device) == Match::Yes && device.is_usable()
}

/// What `selection` names, itself or through its groups, and the node has no trace of.
fn gone_devices(host: &Host, policy: &Policy, selection: &Selection) -> Result<Vec<String>> {
    let mut evaluator = Evaluator::new(host, &policy.groups, Viewpoint::of_the_site());
    let without_driver = host.cards_without_driver();
    let has_card = |term: &Term| match term.parts[..] {
        [Part::Pci(address)] => without_driver.iter().any(|it| it.pci() == Some(address)),
        _ => false,
    };
    let mut gone = Vec::new();
    for term in policy.groups.included_terms_behind(selection) {
        if term.is_name()
            && evaluator.hits(term, Author::Administrator)?.is_empty()
            && !has_card(term)
        {
            gone.push(term.text.clone());
        }
    }
    Ok(gone)
}

/// The devices that fail on one property alone, each with what it has instead. The likeliest
/// culprits come first.
fn near_misses(
    host: &Host,
    policy: &Policy,
    selection: &Selection,
    members: &Members,
) -> Result<Vec<String>> {
    let mut reasons = BTreeMap::new();
    // A port that is down has a low rate too, so state and rate count as one property.
    for device in in_doubt(host, policy, selection, &is_about_ports)? {
        if !counts(device, members) {
            let has_fault = !device.is_usable() || !device.has_active_port();
            let reason = port_or_status(device);
            reasons.insert(device.index, (usize::from(!has_fault), device, reason));
        }
    }
    let mut properties = Vec::new();
    for part in policy.groups.parts_behind(selection) {
        if properties.contains(&discriminant(part)) {
            continue;
        }
        properties.push(discriminant(part));
        let is_that_property = |other: &Part| discriminant(other) == discriminant(part);
        for device in in_doubt(host, policy, selection, &is_that_property)? {
            if let Some(value) = value_of(device, part)
                && !counts(device, members)
            {
                let reason = format!("has {value}");
                reasons.entry(device.index).or_insert((2, device, reason));
            }
        }
    }

    let mut lines = Vec::new();
    for card in host.cards_without_driver() {
        lines.push(format!("{} has no driver", card.address()));
    }
    let mut ranked = Vec::from_iter(reasons.into_values());
    ranked.sort_by_key(|(rank, ..)| *rank);
    for (_, device, reason) in ranked {
        lines.push(format!("{} {reason}", device.label()));
    }
    Ok(lines)
}

/// The devices that might match if nothing were known of some properties.
fn in_doubt<'host>(
    host: &'host Host,
    policy: &Policy,
    selection: &Selection,
    is_in_doubt: &dyn Fn(&Part) -> bool,
) -> Result<Vec<&'host Device>> {
    let viewpoint = Viewpoint {
        is_in_doubt,
        ..Viewpoint::of_the_site()
    };
    let mut evaluator = Evaluator::new(host, &policy.groups, viewpoint);
    let members = evaluator.members(selection)?;
    let devices = host.devices().iter();
    Ok(devices
        .filter(|device| members.has(device) != Match::No)
        .collect())
}

fn is_about_ports(part: &Part) -> bool {
    matches!(part, Part::State(_) | Part::MinRate(_))
}

fn port_or_status(device: &Device) -> String {
    if !device.is_usable() {
        return format!("is {}", device.status());
    }
    let ports = device.ports().or_empty();
    let port = ports.iter().find(|port| port.is_in("active"));
    let port = port.or(ports.first());
    let state = port.and_then(|port| port.state().known());
    match (state, port.and_then(|port| port.gigabits().known())) {
        (Some("active"), Some(rate)) => format!("is active at {rate} Gb/s"),
        (Some(state), _) => format!("has state={state}"),
        (None, _) => "has no port whose state can be read".to_owned(),
    }
}

/// What the device has for the property of `part`, as a selection would write it.
fn value_of(device: &Device, part: &Part) -> Option<String> {
    let function = &device.function;
    let (property, value) = match part {
        Part::Link(_) => {
            let link = device.ports().or_empty().first().map(Port::link)?;
            ("link", link.known().map(Link::name).map(str::to_owned))
        }
        Part::Kind(_) => (
            "kind",
            function.kind().known().map(Kind::name).map(str::to_owned),
        ),
        Part::Driver(_) => ("driver", function.driver().known().map(str::to_owned)),
        Part::Vendor(_) => (
            "vendor",
            function.vendor().known().map(|id| format!("{id:04x}")),
        ),
        Part::Numa(_) => ("numa", function.numa().known().map(|node| node.to_string())),
        Part::State(_)
        | Part::MinRate(_)
        | Part::All
        | Part::Indices(_)
        | Part::Name(_)
        | Part::Pci(_)
        | Part::Guid(_)
        | Part::Glob(_)
        | Part::AnyOf(_)
        | Part::Near(_)
        | Part::NearGpus
        | Part::Allocated
        | Part::Group(_) => return None,
    };
    Some(format!(
        "{property}={}",
        value.as_deref().unwrap_or("unknown")
    ))
}
