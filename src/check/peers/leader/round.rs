//! One round of trials, in four steps that all ranks take together.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::ranks::{Lost, Ranks};
use crate::check::peers::fabric::{Fabric, Kind, Outcome, PortId, Symptom, Trial};
use crate::check::peers::wire::{EndOrder, Endpoint, Order, Received, Sent, Text};

/// What the kernel says if nobody answers for an address.
const NO_NEIGHBOUR: &str = "timed out";

/// Each trial has two ends, its sender's and then its receiver's. They are known by their place in that order.
struct Round<'a> {
    ranks: &'a mut Ranks,
    patience: Duration,
    ports: Vec<PortId>,
    ends_of_ranks: BTreeMap<usize, Vec<usize>>,
    /// For each trial, the first thing that has gone wrong.
    failures: Vec<Option<Symptom>>,
}

/// An outcome for each trial.
pub(crate) fn run_round(
    ranks: &mut Ranks,
    fabric: &Fabric,
    trials: &[Trial],
    patience: Duration,
) -> Result<Vec<Outcome>, Lost> {
    let ports = Vec::from_iter(trials.iter().flat_map(|it| [it.from, it.to]));
    let mut ends_of_ranks: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (end, port) in ports.iter().enumerate() {
        ends_of_ranks
            .entry(fabric.port(*port).rank)
            .or_default()
            .push(end);
    }
    let order_for = |end: usize| {
        let trial = trials.get(end / 2)?;
        let sends = end.is_multiple_of(2);
        Some(EndOrder {
            port: fabric
                .port(if sends { trial.from } else { trial.to })
                .place_in_rank,
            sends,
            is_plain: trial.kind == Kind::Plain,
            is_timed: trial.kind == Kind::Timed,
        })
    };
    let failures = vec![None; trials.len()];
    let mut round = Round {
        ranks,
        patience,
        ports,
        ends_of_ranks,
        failures,
    };

    let endpoints: Vec<Option<Endpoint>> = round
        .step(|ends, _| Order::Open(ends.iter().filter_map(|end| order_for(*end)).collect()))?;
    let other_of = |end: &usize| endpoints.get(end ^ 1).copied().flatten();
    round.step::<()>(|ends, _| Order::Connect(ends.iter().map(other_of).collect()))?;
    drop(endpoints);
    let sent: Vec<Option<Sent>> = round.step(|_, wanted| Order::Send(wanted))?;
    let received: Vec<Option<Received>> = round.step(|_, wanted| Order::Verify(wanted))?;

    let results = sent
        .into_iter()
        .step_by(2)
        .zip(received.into_iter().skip(1).step_by(2));
    let outcomes =
        trials
            .iter()
            .zip(round.failures)
            .zip(results)
            .map(|((trial, failure), results)| match (failure, results) {
                (Some(symptom), _) => Err(symptom),
                (None, (Some(sent), Some(received))) => outcome_of(
                    sent,
                    received,
                    fabric.port(trial.from).facts.sends_datagrams,
                ),
                (None, _) => Err(Symptom::NoAnswer),
            });
    Ok(outcomes.collect())
}

impl Round<'_> {
    /// `order_for` is given a rank's ends, and for each whether its trial has not failed yet. Returns a
    /// result for each end that has not failed.
    fn step<T: DeserializeOwned + Clone>(
        &mut self,
        order_for: impl Fn(&[usize], Vec<bool>) -> Order,
    ) -> Result<Vec<Option<T>>, Lost> {
        let is_wanted = |end: &usize| matches!(self.failures.get(end / 2), Some(None));
        let orders = self
            .ends_of_ranks
            .iter()
            .map(|(rank, ends)| (*rank, order_for(ends, ends.iter().map(is_wanted).collect())));
        let replies: BTreeMap<_, Vec<Result<T, Text>>> =
            self.ranks.exchange(orders, self.patience)?;

        let mut results = vec![None; self.ports.len()];
        for ((rank, ends), reply) in self.ends_of_ranks.iter().zip(replies.into_values()) {
            if reply.len() != ends.len() {
                return Err(Lost::from([(
                    *rank,
                    "has answered for other trials than its own".to_owned(),
                )]));
            }
            for (&end, result) in ends.iter().zip(reply) {
                match (
                    result,
                    results.get_mut(end),
                    self.failures.get_mut(end / 2),
                    self.ports.get(end),
                ) {
                    (Ok(result), Some(place), ..) => *place = Some(result),
                    (Err(error), _, Some(failure @ None), Some(port)) => {
                        *failure = Some(symptom_of(error, *port))
                    }
                    _ => {}
                }
            }
        }
        Ok(results)
    }
}

fn symptom_of(error: Text, port: PortId) -> Symptom {
    match error.as_str().contains(NO_NEIGHBOUR) {
        true => Symptom::NoAnswer,
        false => Symptom::Error(port, error),
    }
}

/// Nothing acknowledges a datagram, so there only the receiver knows.
fn outcome_of(
    Sent(small_went, large_went, megabits): Sent,
    Received(has_small, has_large): Received,
    by_datagrams: bool,
) -> Outcome {
    let is_garbled = (small_went && !has_small) || (large_went && !has_large);
    match (small_went && has_small, large_went && has_large) {
        (true, true) => Ok(megabits),
        _ if is_garbled && !by_datagrams => Err(Symptom::Garbled),
        (true, false) => Err(Symptom::OnlySmall),
        (false, _) => Err(Symptom::NoAnswer),
    }
}
