//! What the tasks have found by themselves, grouped, and which of them are missing.

use std::collections::{BTreeMap, BTreeSet};

use super::fabric::{Blame, Fabric, Failure};
use super::leader::Lost;
use crate::phrase::first_few;

const NAMES_SHOWN: usize = 8;
/// Where this many nodes all fail a word, others will too, and trying elsewhere is of no use.
const ENOUGH_TO_BE_THE_RULE: usize = 2;

pub(super) fn own_failures(fabric: &Fabric) -> Vec<Failure> {
    let (mut by_failure, mut by_word) = (
        BTreeMap::<_, BTreeSet<_>>::new(),
        BTreeMap::<_, BTreeSet<_>>::new(),
    );
    for (index, node) in fabric.nodes.iter().enumerate() {
        for failure in &node.failures {
            by_failure.entry(failure).or_default().insert(index);
            by_word.entry(&failure.word).or_default().insert(index);
        }
    }
    let is_the_rule = |word| {
        by_word
            .get(word)
            .is_some_and(|it| it.len() == fabric.nodes.len() && it.len() >= ENOUGH_TO_BE_THE_RULE)
    };
    let failures = by_failure.into_iter().map(|(failure, nodes)| Failure {
        blame: match failure.is_the_nodes {
            true if is_the_rule(&failure.word) => Blame::Unknown,
            true => Blame::Node,
            false => Blame::Job,
        },
        subject: names(&nodes, fabric),
        nodes,
        ports: Vec::new(),
        cause: format!("{}: {}", failure.word, failure.message),
    });
    failures.collect()
}

pub(super) fn own_warnings(fabric: &Fabric) -> Vec<String> {
    let mut by_warning: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (index, node) in fabric.nodes.iter().enumerate() {
        for warning in &node.warnings {
            by_warning.entry(warning).or_default().insert(index);
        }
    }
    by_warning
        .iter()
        .map(|(warning, nodes)| format!("{}: {warning}", names(nodes, fabric)))
        .collect()
}

/// A task may have been killed for the job's own reasons, so its node is not blamed.
pub(super) fn missing(fabric: &Fabric, lost: &Lost, absent: &[usize]) -> Vec<Failure> {
    let mut node_of = BTreeMap::new();
    for (index, node) in fabric.nodes.iter().enumerate() {
        node_of.extend(
            node.ranks
                .iter()
                .filter(|it| lost.contains_key(it))
                .map(|rank| (rank, index)),
        );
    }
    let mut by_cause: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (rank, what) in lost {
        by_cause.entry(what.as_str()).or_default().push(*rank);
    }
    if !absent.is_empty() {
        by_cause.insert(
            "did not come in time; see that task's own output, or raise --timeout",
            absent.to_vec(),
        );
    }
    let failure_of = |(cause, ranks): (&str, Vec<usize>)| {
        let nodes = BTreeSet::from_iter(ranks.iter().filter_map(|rank| node_of.get(rank).copied()));
        let place = if nodes.is_empty() {
            String::new()
        } else {
            format!(" on {}", names(&nodes, fabric))
        };
        Failure {
            blame: Blame::Unknown,
            subject: format!("rank {}{place}", first_few(ranks, NAMES_SHOWN)),
            nodes,
            ports: Vec::new(),
            cause: cause.to_owned(),
        }
    };
    by_cause.into_iter().map(failure_of).collect()
}

fn names(nodes: &BTreeSet<usize>, fabric: &Fabric) -> String {
    first_few(
        nodes
            .iter()
            .filter_map(|it| Some(&fabric.nodes.get(*it)?.name)),
        NAMES_SHOWN,
    )
}
