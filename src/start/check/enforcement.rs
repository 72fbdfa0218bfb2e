//! What a word that fails does to a start. That depends on who has asked for it.

use std::collections::BTreeMap;

use crate::phrase::joined;
use crate::policy::{Enforce, Requirement};
use crate::start::decide::{Problem, ProblemKind};
use crate::start::request::{REQUIRE, Words};

/// For each word that does not hold, the cause and the remedy.
pub(crate) type Failures = BTreeMap<Requirement, String>;

/// `has_verbs` is `None` where a later look will know whether the container has a libibverbs.
pub(crate) fn enforce(failures: &Failures, words: &Words, has_verbs: Option<bool>) -> Vec<Problem> {
    let said = |word: &Requirement, fault| format!("{}, but {fault}", words.who_asks_for(*word));
    let (own, of_policy): (Vec<_>, Vec<_>) = failures
        .iter()
        .partition(|(word, _)| words.own.contains(word));
    let mut problems = Vec::new();
    for (word, fault) in own {
        problems.push(ProblemKind::NotReady.saying(said(word, fault)));
    }
    if of_policy.is_empty() {
        return problems;
    }

    let faults = joined(
        of_policy.iter().map(|(word, fault)| said(word, fault)),
        ". Also, ",
    );
    let waiver = joined(of_policy.iter().map(|(word, _)| format!("^{word}")), ",");
    match (words.enforce, has_verbs) {
        (Enforce::Always, _) | (Enforce::Verbs, Some(true)) => {
            problems.push(ProblemKind::NotReady.saying(format!(
                "{faults}. To start anyway, set {REQUIRE}={waiver}; for a job without RDMA, set \
                 RDMA_VISIBLE_DEVICES=none"
            )));
        }
        (Enforce::Verbs, _) => {}
        (Enforce::Never, _) => {
            // This tells the administrator what "verbs" would do.
            let under = match has_verbs {
                Some(false) => "\"always\", though not \"verbs\",",
                Some(true) => "\"verbs\" or \"always\"",
                None => "\"always\", and \"verbs\" with a libibverbs,",
            };
            let warning = format!("enforce = {under} would have refused this start: {faults}");
            problems.push(ProblemKind::Advice.saying(warning));
        }
    }
    problems
}
