//! The judge. Each word holds, fails or cannot be judged, and nothing is read for a word that is
//! not required.

use std::collections::{BTreeMap, BTreeSet};

use super::active::{inactive_devices, inactive_ports};
use super::facts::Facts;
use super::failure::{Culprit, Failure};
use super::gid::{missing_gids, weak_gids};
use super::gpudirect::Finding;
use super::libibverbs::Libibverbs;
use super::libraries::{Effort, NcclSettings, Usage, survey};
use super::memlock::low_memlock;
use super::needed::Needed;
use super::nodes::closed_nodes;
use super::probe::Trial;
use super::settings::{Opinion, on_library, on_settings, warnings_without_asking};
use super::traffic::{failed_trials, on_a_replay, proof_of, trial_of};
use crate::host::Device;
use crate::phrase::{joined, quote_up_to};
use crate::policy::{Enforce, Requirement, Requirements};

#[derive(Debug, Default)]
pub(crate) struct Verdict {
    pub failures: BTreeMap<Requirement, Failure>,
    /// Each with the reason.
    pub unjudged: BTreeMap<Requirement, String>,
    /// Each with the word that it concerns.
    pub warnings: Vec<(Requirement, String)>,
    /// For a device's index, what it has been seen to do.
    pub proofs: BTreeMap<usize, Vec<String>>,
    /// What each of the job's libraries will use, if a word has had them asked.
    pub(super) libraries: Vec<Usage>,
    /// Whether the job has one, working or not. It is looked for only where `enforce` depends on it.
    pub has_libibverbs: bool,
}

impl Verdict {
    pub(crate) fn on(requirements: &Requirements, all_facts: &Facts) -> Self {
        let words = requirements.words_for(all_facts.devices.len());
        // `settings` reads them again, and tells of a file that is past its limit.
        let nccl = NcclSettings::of_job(all_facts).unwrap_or_default();
        let needed = Needed::of(all_facts, &nccl.devices());
        // A library chooses among all of the job's devices. The words ask only about those that it needs.
        let mut facts = Facts {
            devices: &needed.devices,
            ..all_facts.clone()
        };
        facts
            .closed_devices
            .retain(|closed| needed.devices.iter().any(|it| it.index == closed.index));
        let facts = &facts;

        let asked = libraries_to_ask(&words);
        let library = Libibverbs::new(facts, trials(&words, !asked.is_empty(), facts, &nccl));
        let usages = survey(all_facts, &asked, &words, Effort::Asking);
        let mut verdict = Self::default();
        for &word in &words {
            let failure = match word {
                // The caller counts the devices, since it knows why there are too few.
                Requirement::Device => closed_nodes(&facts.closed_devices),
                Requirement::Active => {
                    verdict.warn(word, needed.warning());
                    inactive_devices(facts.devices)
                        .or_else(|| inactive_ports(facts.devices, &nccl.devices()))
                }
                Requirement::Gid => verdict.judge_gids(facts),
                Requirement::Library => verdict.judge_library(facts, &library),
                Requirement::Memlock => verdict.judge_memlock(facts),
                Requirement::Settings => {
                    verdict.adopt(word, on_settings(&usages, &words, facts, &library))
                }
                Requirement::Traffic => verdict.judge_traffic(facts, &library, &nccl),
                Requirement::Gpudirect => verdict.judge_gpu_direct(facts, &library, &nccl),
                Requirement::Nccl
                | Requirement::Ucx
                | Requirement::Libfabric
                | Requirement::Mpi => verdict.adopt(word, on_library(word, &usages, facts)),
            };
            verdict.failures.extend(failure.map(|it| (word, it)));
        }
        verdict.libraries = usages.unwrap_or_default();
        verdict
            .libraries
            .retain(|it| it.is_the_jobs || words.contains(&it.word));

        // Whoever asks for all that `ready` is about wants to hear of settings that defeat it.
        let about_ports = [Requirement::Device, Requirement::Active, Requirement::Gid];
        if about_ports.iter().all(|word| words.contains(word))
            && !words.contains(&Requirement::Settings)
        {
            verdict.warn(
                Requirement::Settings,
                warnings_without_asking(all_facts, &words),
            );
        }
        // Without a device, the caller may yet find that `device` fails.
        let has_findings = !verdict.failures.is_empty()
            || !verdict.warnings.is_empty()
            || facts.devices.is_empty();
        if has_findings && requirements.enforce != Enforce::Always {
            verdict.has_libibverbs = library.is_present();
        }
        verdict
    }

    /// For a fault that every word would only find in its own way.
    pub(super) fn failing_all(
        words: &BTreeSet<Requirement>,
        failure: &Failure,
        facts: &Facts,
    ) -> Self {
        Self {
            failures: words.iter().map(|&word| (word, failure.clone())).collect(),
            has_libibverbs: Libibverbs::new(facts, Vec::new()).is_present(),
            ..Self::default()
        }
    }

    /// For a job of which nothing can be seen.
    pub(crate) fn with_nothing_judged(words: &BTreeSet<Requirement>, reason: &str) -> Self {
        Self {
            unjudged: words
                .iter()
                .map(|&word| (word, reason.to_owned()))
                .collect(),
            ..Self::default()
        }
    }

    /// One warning for each reason.
    pub(super) fn what_is_not_judged(&self) -> Vec<String> {
        let mut by_reason: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (word, reason) in &self.unjudged {
            by_reason
                .entry(reason)
                .or_default()
                .push(format!("\"{word}\""));
        }
        let mut warnings = Vec::new();
        for (reason, words) in by_reason {
            let verb = if words.len() == 1 { "is" } else { "are" };
            warnings.push(format!(
                "{} {verb} not judged: {reason}",
                joined(words, ", ")
            ));
        }
        warnings
    }

    pub(super) fn warn(&mut self, word: Requirement, texts: impl IntoIterator<Item = String>) {
        for text in texts {
            if !self.warnings.iter().any(|(_, said)| *said == text) {
                self.warnings.push((word, text));
            }
        }
    }

    fn judge_gids(&mut self, facts: &Facts) -> Option<Failure> {
        self.warn(Requirement::Gid, weak_gids(facts.devices));
        let failure = missing_gids(facts.devices)?;
        if facts.is_connected {
            return Some(failure);
        }
        let reason = format!("the container's network is not connected yet, and so far {failure}");
        self.leave_unjudged(Requirement::Gid, &reason)
    }

    fn judge_library(&mut self, facts: &Facts, library: &Libibverbs) -> Option<Failure> {
        match library.answers() {
            Ok(answers) => {
                self.warn(Requirement::Library, answers.warnings.clone());
                let working = match &answers.working {
                    Ok(working) => working,
                    Err(failure) => return Some(failure.clone()),
                };
                let proof = format!("listed by {}", quote_up_to(&working.library, 240));
                for device in facts.devices {
                    self.prove(device, &proof);
                }
                None
            }
            // Files can show that a library is missing, and never that it works.
            Err(reason) => match library.missing_files() {
                Some(failure) if facts.witness.doubt_about_files().is_none() => Some(failure),
                Some(failure) => {
                    self.warn(
                        Requirement::Library,
                        [format!("unless a mount brings it, {failure}")],
                    );
                    self.leave_unjudged(Requirement::Library, reason)
                }
                None => self.leave_unjudged(Requirement::Library, reason),
            },
        }
    }

    fn judge_memlock(&mut self, facts: &Facts) -> Option<Failure> {
        match facts.memlock {
            Ok(limit) => low_memlock(limit, facts.launcher),
            Err(reason) => self.leave_unjudged(Requirement::Memlock, reason),
        }
    }

    fn adopt(&mut self, word: Requirement, opinion: Opinion) -> Option<Failure> {
        self.warn(word, opinion.warnings);
        opinion
            .failure
            .or_else(|| self.leave_unjudged(word, &opinion.doubt?))
    }

    fn judge_traffic(
        &mut self,
        facts: &Facts,
        library: &Libibverbs,
        nccl: &NcclSettings,
    ) -> Option<Failure> {
        let failure = self.judge_trials(facts, library, nccl)?;
        Some(on_a_replay(facts).unwrap_or(failure))
    }

    fn judge_trials(
        &mut self,
        facts: &Facts,
        library: &Libibverbs,
        nccl: &NcclSettings,
    ) -> Option<Failure> {
        let answer = match library.answers().map(|answers| &answers.working) {
            Ok(Ok(answer)) => answer,
            Ok(Err(failure)) if self.failures.contains_key(&Requirement::Library) => {
                let message = "no traffic can be sent without a libibverbs that works";
                return Some(failure.culprit.because(message));
            }
            Ok(Err(failure)) => return Some(failure.clone()),
            Err(_) if facts.devices.is_empty() => return None,
            Err(reason) => return self.leave_unjudged(Requirement::Traffic, reason),
        };
        for device in facts.devices {
            if answer.trials.get(device.name().unwrap_or_default()) == Some(&Ok(())) {
                self.prove(device, &proof_of(device, nccl));
            }
        }
        failed_trials(facts, answer)
    }

    fn judge_gpu_direct(
        &mut self,
        facts: &Facts,
        library: &Libibverbs,
        nccl: &NcclSettings,
    ) -> Option<Failure> {
        let gpu_direct = facts.gpu_direct?.for_job(nccl.uses_data_direct());
        if let Some(setting) = nccl.against_gpu_direct() {
            return Some(Culprit::Job.because(format!("{setting} turns GPUDirect off; unset it")));
        }
        let answer = gpu_direct
            .depends_on_library()
            .then(|| library.working())
            .flatten();
        self.warn(Requirement::Gpudirect, gpu_direct.warning(answer));
        match gpu_direct.finding(answer) {
            Finding::No(failure) => Some(failure),
            Finding::Yes(way) => {
                for device in facts.devices {
                    self.prove(device, &format!("no obstacle to GPUDirect by {way}"));
                }
                None
            }
            Finding::Unknown(cause) => self.leave_unjudged(Requirement::Gpudirect, &cause),
        }
    }

    fn leave_unjudged(&mut self, word: Requirement, reason: &str) -> Option<Failure> {
        self.unjudged.insert(word, reason.to_owned());
        None
    }

    fn prove(&mut self, device: &Device, proof: &str) {
        self.proofs
            .entry(device.index)
            .or_default()
            .push(proof.to_owned());
    }
}

fn libraries_to_ask(words: &BTreeSet<Requirement>) -> Vec<Requirement> {
    let mut libraries = Requirement::LIBRARIES.to_vec();
    libraries.retain(|it| words.contains(it) || words.contains(&Requirement::Settings));
    libraries
}

/// Opening a real card takes much longer than listing it, so `ready` does without.
fn trials(
    words: &BTreeSet<Requirement>,
    asks_libraries: bool,
    facts: &Facts,
    nccl: &NcclSettings,
) -> Vec<Trial> {
    if words.contains(&Requirement::Traffic) {
        facts
            .devices
            .iter()
            .map(|device| trial_of(device, nccl))
            .collect()
    } else if asks_libraries {
        Trial::opening(facts.devices)
    } else {
        Vec::new()
    }
}
