//! `settings`, which judges the job's main library, and the words that each judge one library.

use std::collections::BTreeSet;

use anyhow::Result;

use super::facts::Facts;
use super::failure::{Culprit, DEVICES_SHOWN, Failure};
use super::gid::missing_gids;
use super::libibverbs::Libibverbs;
use super::libraries::{Effort, Outcome, Reason, Usage, survey};
use crate::host::Device;
use crate::phrase::first_few;
use crate::policy::Requirement;

#[derive(Default)]
pub(crate) struct Opinion {
    pub failure: Option<Failure>,
    /// Why the word is not judged, unless it fails.
    pub doubt: Option<String>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Heeded {
    AllFaults,
    /// A library that lacks something is passed over.
    OnlySettings,
}

/// For `nccl`, `ucx`, `libfabric` and `mpi`.
pub(crate) fn on_library(word: Requirement, usages: &Result<Vec<Usage>>, facts: &Facts) -> Opinion {
    let copies = match usages {
        Ok(usages) => Vec::from_iter(usages.iter().filter(|it| it.word == word)),
        Err(error) => return Opinion::past_limit(error),
    };
    if facts.devices.is_empty() {
        return Opinion::failing(
            Culprit::Node.because("the job has no RDMA device; see `rdma-hook doctor`"),
        );
    }
    let mut opinion = Opinion::on_copies(&copies);
    opinion
        .warnings
        .extend(copies.iter().flat_map(|it| it.warnings.clone()));
    if let Err(why_no_probe) = facts.witness.root_for_probe() {
        opinion.doubt = Some(why_no_probe.to_owned());
    }
    opinion
}

pub(crate) fn on_settings(
    usages: &Result<Vec<Usage>>,
    words: &BTreeSet<Requirement>,
    facts: &Facts,
    libibverbs: &Libibverbs,
) -> Opinion {
    let usages = match usages {
        Ok(usages) => usages,
        Err(error) => return Opinion::past_limit(error),
    };
    let (closed, are_all_closed) = closed_devices(facts, libibverbs);
    let heeded = if are_all_closed || is_hopeless(facts, libibverbs) {
        Heeded::OnlySettings
    } else {
        Heeded::AllFaults
    };
    let mut opinion = on_main_library(usages, words, heeded);
    match closed {
        Some(closed) if are_all_closed => opinion.failure = Some(closed),
        closed => opinion.warnings.extend(closed.map(|it| it.message)),
    }
    if let Some(doubt) = facts.witness.doubt_about_files() {
        opinion.doubt = Some(doubt.to_owned());
    }
    opinion
}

/// What `settings` could say without running any library. Most jobs give it nothing to say, and
/// are spared the search for their libraries too.
pub(crate) fn warnings_without_asking(facts: &Facts, words: &BTreeSet<Requirement>) -> Vec<String> {
    let warnings_after = |effort| match survey(facts, &Requirement::LIBRARIES, words, effort) {
        Ok(usages) => {
            let opinion = on_main_library(&usages, words, Heeded::OnlySettings);
            let failure = opinion.failure.map(|it| it.message);
            failure.into_iter().chain(opinion.warnings).collect()
        }
        Err(past_limit) => vec![format!("{past_limit:#}")],
    };
    if warnings_after(Effort::Settings).is_empty() {
        return Vec::new();
    }
    warnings_after(Effort::Files)
}

/// No library has a chance then. Other words say so, and a job that knows better can waive those.
fn is_hopeless(facts: &Facts, libibverbs: &Libibverbs) -> bool {
    /// With less, UCX may find no port.
    const MEMLOCK_TO_START: u64 = 8 << 20;
    let can_send = |device: &&Device| device.has_active_port() && missing_gids(&[device]).is_none();
    !facts.devices.iter().any(can_send)
        || facts
            .memlock
            .is_ok_and(|limit| limit.soft < MEMLOCK_TO_START)
        || libibverbs.is_broken()
}

fn on_main_library(usages: &[Usage], words: &BTreeSet<Requirement>, heeded: Heeded) -> Opinion {
    let is_heeded = |usage: &&Usage| heeded == Heeded::AllFaults || !usage.lacks_something();
    let jobs = Vec::from_iter(usages.iter().filter(|it| it.is_the_jobs));
    if jobs.is_empty() {
        // NCCL may be linked into the job's program, so what would go wrong with it is worth a warning.
        let unseen = usages.iter().filter(|it| !words.contains(&it.word));
        let warnings = unseen.flat_map(|usage| {
            let mistake = usage.fault().filter(|it| it.reason == Reason::Mistake);
            mistake
                .map(|it| usage.failure(it).message)
                .into_iter()
                .chain(usage.warnings.clone())
        });
        return Opinion {
            warnings: warnings.collect(),
            ..Opinion::default()
        };
    }

    let main_words = main_libraries(&jobs);
    let (main, others): (Vec<_>, Vec<_>) = jobs
        .into_iter()
        .partition(|it| main_words.contains(&it.word));
    let mut opinion = Opinion::on_copies(&Vec::from_iter(main.iter().copied().filter(is_heeded)));
    opinion
        .warnings
        .extend(main.iter().flat_map(|it| it.warnings.clone()));
    // A variable alone may be left over from software that the job does not have.
    opinion.doubt.take_if(|_| {
        main.iter()
            .all(|it| it.path.is_none() && it.word != Requirement::Nccl)
    });
    let others = others
        .into_iter()
        .filter(is_heeded)
        .filter(|it| !words.contains(&it.word));
    opinion.warnings.extend(others.filter_map(Usage::accident));
    opinion
}

/// MPI runs on UCX or libfabric, so where its choice is known, the one that it passes over is idle.
fn main_libraries(jobs: &[&Usage]) -> BTreeSet<Requirement> {
    let is_nccl = |it: &Usage| it.word == Requirement::Nccl;
    let is_known_mpi =
        |it: &Usage| it.word == Requirement::Mpi && !matches!(it.outcome, Outcome::Unknown(_));
    // An MPI that is unknown may have libraries of its own.
    let has_mpi = jobs.iter().any(|it| it.word == Requirement::Mpi);
    let is_set_up = |it: &Usage| it.has_settings && !(has_mpi && it.lacks_something());
    let ranks: [&dyn Fn(&Usage) -> bool; 4] = [&is_nccl, &is_known_mpi, &is_set_up, &|_| true];
    ranks
        .iter()
        .map(|is_main| {
            jobs.iter()
                .filter(|it| is_main(it))
                .map(|it| it.word)
                .collect()
        })
        .find(|words: &BTreeSet<_>| !words.is_empty())
        .unwrap_or_default()
}

/// Those that libibverbs lists and cannot open, and whether that is all of them.
fn closed_devices(facts: &Facts, libibverbs: &Libibverbs) -> (Option<Failure>, bool) {
    let Some(answer) = libibverbs.working() else {
        return (None, false);
    };
    let mut closed = facts.devices.to_vec();
    closed.retain(|device| device.name().is_some_and(|it| answer.closed.contains(it)));
    let first = closed
        .first()
        .and_then(|device| answer.trials.get(device.name()?));
    let Some(Err(error)) = first else {
        return (None, false);
    };
    let failure = Culprit::Node.because(format!(
        "libibverbs lists {}, but {error}; check the rdma cgroup's hca_handle and dmesg",
        first_few(closed.iter().map(|it| it.label()), DEVICES_SHOWN)
    ));
    (Some(failure), closed.len() == facts.devices.len())
}

impl Opinion {
    fn past_limit(error: &anyhow::Error) -> Self {
        Self::failing(Culprit::Job.because(format!("{error:#}")))
    }

    fn failing(failure: Failure) -> Self {
        Self {
            failure: Some(failure),
            ..Self::default()
        }
    }

    /// Only the job knows which copy its program loads, so one that may be on RDMA is enough.
    fn on_copies(copies: &[&Usage]) -> Self {
        let mut opinion = Self::default();
        if copies.iter().all(|it| it.fault().is_some()) {
            opinion.failure = copies.iter().find_map(|it| Some(it.failure(it.fault()?)));
            return opinion;
        }
        opinion
            .warnings
            .extend(copies.iter().filter_map(|it| it.accident()));
        if !copies
            .iter()
            .any(|it| matches!(it.outcome, Outcome::Rdma(_)))
        {
            opinion.doubt = copies.iter().find_map(|it| it.doubt());
        }
        opinion
    }
}
