//! The checks of a policy that parses, but does not do on this host what its writer meant.

use anyhow::Result;

use super::check::Check;
use super::finding::Finding;
use crate::host::Host;
use crate::phrase::quote;
use crate::policy::{HasDefault, Policy, PolicyFault};
use crate::selection::{Author, Evaluator, Match, Part, Selection, Viewpoint, doubts_about};

pub(crate) fn check(host: &Host, policy: &Policy) -> Result<Vec<Finding>> {
    let mut findings = Vec::from_iter(nothing_allowed(host, policy)?);
    for (place, selection) in policy.selections() {
        findings.extend(odd_terms(host, policy, &place, selection)?);
    }
    for name in policy.groups_named_like_keys() {
        let is_meant_as_key = policy
            .misplaced_keys
            .iter()
            .any(|key| key.eq_ignore_ascii_case(name));
        let message = format!(
            "the policy's group {} is named like a key, and sets nothing",
            quote(name)
        );
        let remedy = "move the line above [groups], or rename the group";
        findings.push(
            Check::MisplacedKey
                .finding(message, remedy)
                .error_if(is_meant_as_key),
        );
    }
    Ok(findings)
}

/// A term may match nothing, since one policy serves a fleet. It may also be a slip.
fn odd_terms(
    host: &Host,
    policy: &Policy,
    place: &str,
    selection: &Selection,
) -> Result<Vec<Finding>> {
    let viewpoint = Viewpoint::with_all_allocated();
    let mut evaluator = Evaluator::new(host, &policy.groups, viewpoint);
    let mut findings = Vec::new();
    for doubt in doubts_about(&mut evaluator, selection, Author::Administrator)? {
        findings.push(Check::DoubtfulTerm.finding(
            format!("in the policy's {place}, {doubt}"),
            "compare it with `rdma-hook plan`",
        ));
    }
    for term in selection.terms() {
        if term.parts != [Part::All] && evaluator.hits(term, Author::Administrator)?.is_empty() {
            findings.push(Check::UnmatchedTerm.finding(
                format!(
                    "in the policy's {place}, {} matches no device",
                    quote(&term.text)
                ),
                "if it is not meant for other hosts, compare it with `rdma-hook list`",
            ));
        }
    }
    Ok(findings)
}

pub(crate) fn broken(fault: &PolicyFault) -> Finding {
    let remedy = if fault.has_default == HasDefault::No {
        "correct the file: until then no container that asks for a device starts"
    } else {
        "correct the file: until then no container starts that asks for a device, or that a default \
         might cover"
    };
    Check::Config.finding(format!("{:#}", fault.error), remedy)
}

fn nothing_allowed(host: &Host, policy: &Policy) -> Result<Option<Finding>> {
    let allowed = policy.allowed(host)?;
    let devices = host.devices().iter();
    let usable: Vec<_> = devices.filter(|device| device.is_usable()).collect();
    let allows_some = usable
        .iter()
        .any(|device| allowed.has(device) == Match::Yes);
    if usable.is_empty() || allows_some || policy.allow.is_none() {
        return Ok(None);
    }
    Ok(Some(Check::NothingAllowed.finding(
        "the policy's \"allow\" matches no usable device, so no container gets one",
        "compare it with `rdma-hook list`",
    )))
}
