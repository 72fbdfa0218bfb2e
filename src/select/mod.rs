//! Which devices a request chooses, within the policy. Pure.

mod matcher;
mod missing;
mod near;
mod needs;
#[cfg(test)]
mod properties;

use anyhow::{Context, Result, ensure};

use crate::model::{Container, Device, Facts, Inventory};
use crate::phrase::quote;
use crate::policy::Policy;
use crate::request::{Part, Request, Selection};
use matcher::Matcher;
pub use needs::needs;

/// What became of one device, with the term that decided it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict<'a> {
    /// Another vendor's device under `MELLANOX_VISIBLE_DEVICES`.
    NotGoverned,
    NotSelected,
    Excluded {
        term: &'a str,
    },
    NotAllowed {
        term: &'a str,
    },
    /// `named` if the term names the device, and is not just a set that holds it.
    Chosen {
        term: &'a str,
        named: bool,
    },
}

/// One verdict for each device of the inventory, in index order.
pub fn select<'a>(
    inventory: &Inventory,
    request: &'a Request,
    policy: &Policy,
    container: &Container,
) -> Result<Vec<Verdict<'a>>> {
    let allowed = allowed(inventory, policy)?;
    let may_have =
        |device: &Device| policy.grants(container) || container.passed.passes(&device.verbs);
    let can_be_given = |(device, allowed): (&Device, &bool)| {
        *allowed && request.scope.governs(device) && may_have(device) && device.is_usable()
    };
    let within_reach = inventory
        .devices
        .iter()
        .zip(&allowed)
        .map(can_be_given)
        .collect();
    let mut matcher = Matcher::for_request(inventory, policy, &request.allocated, within_reach);

    let unselected = |device| {
        if request.scope.governs(device) {
            Verdict::NotSelected
        } else {
            Verdict::NotGoverned
        }
    };
    let mut verdicts: Vec<_> = inventory.devices.iter().map(unselected).collect();

    for term in &request.selection.include {
        missing::check(inventory, request.scope, term).context(request.scope)?;
        let named = matches!(&term.parts[..], [part] if Part::names_devices(part));
        for (verdict, matched) in verdicts
            .iter_mut()
            .zip(matcher.term(term).context(request.scope)?)
        {
            let outranks_earlier_term =
                named && matches!(verdict, Verdict::Chosen { named: false, .. });
            if matched && (*verdict == Verdict::NotSelected || outranks_earlier_term) {
                *verdict = Verdict::Chosen {
                    term: &term.text,
                    named,
                };
            }
        }
    }
    for term in &request.selection.exclude {
        for (verdict, matched) in verdicts
            .iter_mut()
            .zip(matcher.exclusion(term).context(request.scope)?)
        {
            if matched && matches!(verdict, Verdict::Chosen { .. }) {
                *verdict = Verdict::Excluded { term: &term.text };
            }
        }
    }
    // `allow` cannot recognise a held device by its GUID or interface, and a pod must not stop other containers.
    let allow_needs_sight =
        needs::of_allow(inventory, policy).intersects(Facts::GUID | Facts::INTERFACES);
    for ((verdict, device), allowed) in verdicts.iter_mut().zip(&inventory.devices).zip(allowed) {
        if let (Verdict::Chosen { term, named }, false) = (*verdict, allowed) {
            if named && allow_needs_sight && device.is_hidden() {
                continue;
            }
            ensure!(
                !named,
                "{}: {} names {}, which the policy's \"allow\" leaves out; choose another device or ask the administrator",
                request.scope,
                quote(term),
                device.label()
            );
            *verdict = Verdict::NotAllowed { term };
        }
    }
    Ok(verdicts)
}

/// For each device, whether the policy allows it. Here `near=` counts devices that are not usable too: were it to
/// move on to the next ones, an image could widen the policy by making a device look broken.
pub fn allowed(inventory: &Inventory, policy: &Policy) -> Result<Vec<bool>> {
    Matcher::for_policy(inventory, policy, vec![true; inventory.devices.len()])
        .selection(&policy.allow)
}

/// For each device, whether a request for this group would be given it.
pub fn usable_members(
    inventory: &Inventory,
    group: &Selection,
    policy: &Policy,
) -> Result<Vec<bool>> {
    let devices = inventory.devices.iter().zip(allowed(inventory, policy)?);
    let within_reach: Vec<_> = devices
        .map(|(device, allowed)| allowed && device.is_usable())
        .collect();
    let members = Matcher::for_policy(inventory, policy, within_reach.clone()).selection(group)?;
    Ok(members
        .into_iter()
        .zip(within_reach)
        .map(|(member, in_reach)| member && in_reach)
        .collect())
}
