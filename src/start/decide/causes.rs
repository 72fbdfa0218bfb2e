//! Why devices are missing, in words.

use std::collections::BTreeMap;

use super::row::{Outcome, Row};
use crate::host::{Class, Function, Host, Status};
use crate::phrase::{counted, first_few, joined};
use crate::policy::Policy;

pub(crate) const ADDRESSES_SHOWN: usize = 4;
pub(crate) const NOT_PASSED: &str =
    "not passed by the runtime, while the policy's \"grant\" is off (the default in Kubernetes)";

/// `skipped 2 RDMA devices held in another network namespace: …`
pub(crate) fn skipped_among(rows: &[Row], dead_cards: &[Function]) -> Option<String> {
    sum_up(rows.iter(), dead_cards.iter()).map(|summary| format!("skipped {summary}"))
}

/// `2 RDMA devices held in another network namespace: 0000:01:00.1 (mlx5_2), …`, for each reason.
pub(crate) fn sum_up<'a>(
    rows: impl Iterator<Item = &'a Row<'a>>,
    dead_cards: impl Iterator<Item = &'a Function>,
) -> Option<String> {
    let mut by_reason: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for row in rows {
        let reason = match row.outcome {
            Outcome::Skipped(status) => status.to_string(),
            Outcome::Denied if row.is_named() => Status::Denied.to_string(),
            Outcome::NotPassed if row.is_named() => NOT_PASSED.to_owned(),
            _ => continue,
        };
        by_reason
            .entry(reason)
            .or_default()
            .push(row.device.label());
    }
    for card in dead_cards {
        let reason = "broken (no driver is bound to the card)".to_owned();
        by_reason
            .entry(reason)
            .or_default()
            .push(card.address().to_owned());
    }
    let mut summaries = Vec::new();
    for (reason, devices) in by_reason {
        let labels = first_few(&devices, ADDRESSES_SHOWN);
        summaries.push(format!(
            "{} {reason}: {labels}",
            counted(devices.len(), "RDMA device")
        ));
    }
    (!summaries.is_empty()).then(|| joined(summaries, "; "))
}

pub(crate) fn why_host_has_none(host: &Host, policy: &Policy) -> String {
    if let Some(cause) = missing_hardware(host) {
        cause
    } else if !policy.expect.is_empty() {
        "this host has no RDMA card, though the policy's [expect] says that it should".to_owned()
    } else if host.has_class(Class::Verbs) {
        "this host has none".to_owned()
    } else {
        "this host shows no RDMA card, and the kernel module ib_uverbs is not loaded".to_owned()
    }
}

/// Cards that are there, and have no device.
pub(crate) fn missing_hardware(host: &Host) -> Option<String> {
    if host.lacks_uverbs_module() {
        return Some("the kernel module ib_uverbs is not loaded (modprobe ib_uverbs)".to_owned());
    }
    let unbound = host.dead_cards();
    if !unbound.is_empty() {
        let cards = first_few(unbound.iter().map(|card| card.address()), ADDRESSES_SHOWN);
        return Some(format!(
            "no driver is bound to the card {cards} (see dmesg and `rdma-hook doctor`)"
        ));
    }
    let functions = host.without_verbs().iter().map(|it| it.function.address());
    let functions = first_few(
        functions.filter(|_| host.devices().is_empty()),
        ADDRESSES_SHOWN,
    );
    (!functions.is_empty()).then(|| {
        format!("{functions} has no verbs device (modprobe mlx5_ib, or see `rdma-hook doctor`)")
    })
}
