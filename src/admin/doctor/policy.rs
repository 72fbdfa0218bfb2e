//! The checks of a policy that parses, but does not do on this host what its writer meant.

use anyhow::Result;

use super::Finding;
use super::Severity::{Error, Note, Warning};
use crate::decide::{
    Access, Container, FoundNodes, Policy, ProblemKind, Request, Runtime, Variables, decide,
};
use crate::host::Host;
use crate::phrase::quote;
use crate::selection::{Author, Evaluator, Match, Part, Selection};

pub fn check(host: &Host, policy: &Policy) -> Result<Vec<Finding>> {
    let mut findings = Vec::from_iter(nothing_allowed(host, policy)?);
    findings.extend(default_outside_allow(host, policy)?);
    for (place, selection) in policy.selections() {
        findings.extend(odd_terms(host, policy, &place, selection)?);
    }
    for name in policy.groups_named_like_keys() {
        findings.push(Warning.finding(
            "misplaced-key",
            format!(
                "the policy's group {} is named like a key, and sets nothing",
                quote(name)
            ),
            "move the line above [groups], or rename the group",
        ));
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
    let mut evaluator = Evaluator::new(host, &policy.groups, &|_| true);
    evaluator.is_allocated = &|_| true;
    let mut findings = Vec::new();
    for doubt in evaluator.doubts(selection, Author::Administrator)? {
        findings.push(Warning.finding(
            "doubtful-term",
            format!("in the policy's {place}, {doubt}"),
            "compare it with `rdma-hook plan`",
        ));
    }
    for term in selection.terms() {
        if term.parts != [Part::All] && evaluator.hits(term, Author::Administrator)?.is_empty() {
            findings.push(Note.finding(
                "unmatched-term",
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

pub fn broken(error: &anyhow::Error, salvaged: &Policy) -> Finding {
    let remedy = if salvaged.default.is_some() {
        "correct the file: until then no container starts that asks for a device, or that its \
         default might apply to"
    } else {
        "correct the file: until then no container that asks for a device starts"
    };
    Error.finding("config", format!("{error:#}"), remedy)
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
    Ok(Some(Warning.finding(
        "nothing-allowed",
        "the policy's \"allow\" matches no usable device, so no container gets one",
        "compare it with `rdma-hook list`",
    )))
}

fn default_outside_allow(host: &Host, policy: &Policy) -> Result<Option<Finding>> {
    let container = Container::new(Runtime::Enroot, false);
    let Some(request) = Request::of(&Variables::default(), policy, &container)? else {
        return Ok(None);
    };
    let access = Access::for_request(&container, policy, &FoundNodes::default());
    let refusal = decide(host, &request, policy, &access)?.refusal();
    let refusal = refusal.filter(|refusal| refusal.kind == ProblemKind::NotAllowed);
    let remedy = "until the two keys agree, no container starts without a variable";
    Ok(refusal.map(|refusal| Error.finding("default", refusal.message, remedy)))
}
