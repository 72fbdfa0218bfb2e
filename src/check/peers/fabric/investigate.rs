//! Compare, try, try the suspects again, blame, and perhaps time.

use std::collections::BTreeSet;

use super::blame::{isolated_rails, judge_rail};
use super::compare::{count_ports, differences, other_order, untried};
use super::evidence::{Evidence, Outcome, Trial};
use super::findings::Findings;
use super::layout::Fabric;
use super::schedule::{first_round, second_round};
use super::speed::{Speeds, timed_round};

const TIMED_ROUNDS: usize = 3;

/// `try_out` runs trials side by side, and gives an outcome for each.
pub(crate) fn investigate<E>(
    fabric: &Fabric,
    times: bool,
    mut try_out: impl FnMut(&[Trial]) -> Result<Vec<Outcome>, E>,
) -> Result<Findings, E> {
    let mut run = |trials: Vec<Trial>, evidence: &mut Evidence| {
        let outcomes = try_out(&trials)?;
        trials
            .into_iter()
            .zip(outcomes)
            .for_each(|(trial, outcome)| evidence.add(trial, outcome));
        Ok(())
    };
    let mut evidence = Evidence::default();
    run(first_round(fabric), &mut evidence)?;
    run(second_round(fabric, &evidence), &mut evidence)?;

    let mut findings = Findings::default();
    count_ports(fabric, &mut findings);
    findings.warnings.extend(untried(fabric));
    let mut working = Vec::new();
    for rail in &fabric.rails {
        let islands = evidence.islands(rail, fabric);
        judge_rail(rail, &islands, fabric, &evidence, &mut findings);
        working.extend(islands.into_iter().next().filter(|main| main.len() > 1));
    }
    findings
        .warnings
        .extend(working.iter().flat_map(|rail| differences(rail, fabric)));
    findings.warnings.extend(other_order(fabric));
    if !fabric.keeps_to_rails {
        findings.warnings.extend(isolated_rails(
            &BTreeSet::from_iter(working.iter().flatten().copied()),
            fabric,
            &evidence,
        ));
    }

    for round in (0..TIMED_ROUNDS).filter(|_| times) {
        run(timed_round(&working, round), &mut evidence)?;
        let speeds = Speeds::of(&working, fabric, &evidence);
        if round + 1 == TIMED_ROUNDS || !speeds.has_slow_write() {
            speeds.judge(fabric, &mut findings);
            break;
        }
    }
    Ok(findings)
}
