//! What `doctor` and a start would make of one node, as facts to compare.

use anyhow::Result;

use super::cards::Card;
use super::facts::{NodeFact, Subject, is_complete};
use crate::admin::doctor::{self, Check, Finding, Selected};
use crate::admin::snapshot::{Setup, Snapshot};
use crate::host::Host;
use crate::phrase::joined;
use crate::policy::{LoadedPolicy, Policy};
use crate::selection::Selection;

const HEALTH: &str = "doctor --health";
const OFFER: &str = "what the policy makes";
/// These mostly follow from another difference, and are told only of a node that has none.
pub(super) const CONSEQUENCES: [&str; 2] = [HEALTH, OFFER];

/// The checks whose cause no other fact shows.
const CHECKS: [Check; 5] = [
    Check::IbUmad,
    Check::NodeMissing,
    Check::NodeMode,
    Check::PortUnreadable,
    Check::VfGuid,
];
/// More such checks, which an older snapshot cannot answer.
const CHECKS_OF_WIRING: [Check; 5] = [
    Check::Acs,
    Check::DataDirect,
    Check::GpuMemory,
    Check::NvswitchManagement,
    Check::TopologyStale,
];

/// `not_run` gains the checks for which the snapshot would have had to be root's.
pub(super) fn facts(
    snapshot: &mut Snapshot,
    cards: &[Card],
    not_run: &mut Vec<Check>,
) -> Result<Vec<NodeFact>> {
    let Snapshot { host, setup } = snapshot;
    let recorded = match setup.policy() {
        Some(LoadedPolicy {
            policy,
            fault: None,
        }) => Some(policy),
        _ => None,
    };
    let findings = doctor::check_host(
        host,
        recorded.as_ref().unwrap_or(&Policy::default()),
        not_run,
    )?;

    let mut facts = of_setup(setup);
    let of_wiring = CHECKS_OF_WIRING.into_iter().filter(|_| is_complete(host));
    for check in CHECKS
        .into_iter()
        .chain(of_wiring)
        .filter(|it| !not_run.contains(it))
    {
        let is_found = check.has_problem_among(&findings);
        facts.extend(of_check(&check.to_string(), is_found));
    }
    if let Some(policy) = &recorded {
        facts.extend(under_policy(host, policy, &findings, cards)?);
    }
    Ok(facts)
}

fn of_check(name: &str, is_found: bool) -> Option<NodeFact> {
    let answer = if is_found {
        "finds a problem"
    } else {
        "passes"
    };
    Subject::Node.has(&format!("doctor's check {name}"), Some(answer))
}

fn of_setup(setup: &Setup) -> Vec<NodeFact> {
    let mut facts = Vec::from_iter(Subject::Node.has("rdma-hook", setup.version.as_ref()));
    facts.extend(
        setup
            .checks
            .iter()
            .filter_map(|(name, is_found)| of_check(name, *is_found)),
    );
    if setup.policy_lines.is_empty() {
        return facts;
    }
    for key in Policy::keys() {
        let line_of_table = |(path, value): (&String, &String)| {
            Some(format!(
                "{} = {value}",
                path.strip_prefix(key)?.strip_prefix('.')?
            ))
        };
        let table = joined(setup.policy_lines.iter().filter_map(line_of_table), ", ");
        let value = match setup.policy_lines.get(*key) {
            Some(value) => value,
            None if table.is_empty() => "not set",
            None => &table,
        };
        facts.extend(Subject::Node.has(&format!("the policy's {key}"), Some(value)));
    }
    facts
}

/// One policy can mean other cards on a node whose names or addresses differ.
fn under_policy(
    host: &Host,
    policy: &Policy,
    findings: &[Finding],
    cards: &[Card],
) -> Result<Vec<NodeFact>> {
    let health = match doctor::health_of(findings, host, policy)?.ok {
        true => "passes",
        false => "fails",
    };
    let mut facts = Vec::from_iter(Subject::Node.has(HEALTH, Some(health)));
    let all = Selection::all();
    let allowed = Selected::by(vec![&all], host, policy)?;
    let by_default = Selected::by(Vec::from_iter(&policy.default), host, policy)?;
    for device in host
        .devices()
        .iter()
        .filter(|it| it.function.carved_from().is_none())
    {
        let offer = match (by_default.has(device), allowed.has(device)) {
            (true, _) => "given by default",
            (false, true) => "given on request",
            (false, false) => "not allowed",
        };
        facts.extend(Subject::card_at(device.steady_name(), cards).has(OFFER, Some(offer)));
    }
    Ok(facts)
}
