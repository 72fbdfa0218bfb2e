//! Judging each word that is required. Nothing is read for a word that is not.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::active::inactive_devices;
use super::enforcement::{Failures, enforce};
use super::gid::{common_gid_index, missing_gids, weak_gids};
use super::gpudirect::{Finding, GpuDirect};
use super::in_sight::{InSight, NetworkSight, Stage};
use super::library::{Asked, Loader, missing_files, no_library};
use super::memlock::low_memlock;
use super::nodes::closed_nodes;
use super::omni_path::missing_omni_path_node;
use super::probe::{Answer, Probe};
use super::settings::Settings;
use super::traffic::{failed_trials, proof_of, trial_of};
use crate::host::Device;
use crate::phrase::quote_up_to;
use crate::policy::{Enforce, Requirement};
use crate::start::decide::{Problem, ProblemKind};
use crate::start::request::{Variables, Words};

#[derive(Default)]
pub(crate) struct Verdict {
    pub failures: Failures,
    /// Whether a libibverbs has answered, wherever the loader found it.
    has_answered: bool,
    pub warnings: Vec<String>,
    /// For a device's index, what it has been seen to do.
    pub proofs: BTreeMap<usize, Vec<String>>,
    /// The best GID index, if `gid` is required and the RoCE ports agree on it.
    pub gid_index: Option<u32>,
}

/// What is to be judged.
pub(crate) struct Case<'a> {
    pub given: &'a [&'a Device],
    pub words: BTreeSet<Requirement>,
    pub variables: &'a Variables,
    pub in_sight: InSight<'a>,
    /// `None` without that word, a GPU or a device.
    pub gpu_direct: Option<&'a GpuDirect>,
}

impl Verdict {
    /// What keeps a word from being judged fails that word, so that the policy's `enforce` holds for it too.
    pub(crate) fn on(case: &Case) -> Self {
        let Case {
            given, in_sight, ..
        } = case;
        let mut verdict = Self::default();
        let library = verdict.ask_library(case);
        for &word in &case.words {
            let fault = match word {
                // The caller counts the devices, since it knows why there are too few.
                Requirement::Device => closed_nodes(given, in_sight.opener),
                Requirement::Active => inactive_devices(given),
                Requirement::Gid => verdict.judge_gids(case),
                Requirement::Library => as_fault(verdict.judge_library(case, library.as_ref())),
                Requirement::Memlock => in_sight
                    .memlock
                    .and_then(|it| low_memlock(it, case.variables)),
                Requirement::Settings => as_fault(verdict.judge_settings(case)),
                Requirement::Gpudirect => {
                    verdict.judge_gpu_direct(case, library.as_ref().and_then(|it| it.as_ref().ok()))
                }
                Requirement::Traffic => verdict.judge_traffic(case, library.as_ref()),
            };
            verdict.failures.extend(fault.map(|fault| (word, fault)));
        }

        // Whoever asks for all that `ready` is about wants to hear of settings that defeat it.
        let about_ports = [Requirement::Device, Requirement::Active, Requirement::Gid];
        if about_ports.iter().all(|word| case.words.contains(word))
            && !case.words.contains(&Requirement::Settings)
        {
            let fault = as_fault(verdict.judge_settings(case));
            verdict.warnings.extend(fault);
        }
        verdict
            .warnings
            .extend(as_fault(missing_omni_path_node(given, in_sight)));
        verdict
    }

    /// For a container in which no word can be judged. One of the job's own fails, if it has any.
    pub(crate) fn impossible(cause: String, words: &Words) -> Self {
        let word = words.own.first().or(words.of_policy.first());
        Self {
            failures: Failures::from_iter(word.map(|&word| (word, cause))),
            ..Self::default()
        }
    }

    /// As refusals and warnings of a start.
    pub(crate) fn problems(&self, case: &Case, words: &Words) -> Vec<Problem> {
        let has_findings = !self.failures.is_empty() || !self.warnings.is_empty();
        let has_verbs = match words.enforce {
            _ if self.has_answered => Some(true),
            Enforce::Verbs | Enforce::Never if has_findings => {
                has_libibverbs(case).unwrap_or(Some(true))
            }
            _ => None,
        };
        let mut problems = enforce(&self.failures, words, has_verbs);
        // A plain job has no use for advice on RDMA that it never asked for.
        if has_verbs != Some(false) || !words.own.is_empty() {
            problems.extend(
                self.warnings
                    .iter()
                    .map(|it| ProblemKind::Advice.saying(it.clone())),
            );
        }
        problems
    }

    /// One run of the probe serves `library`, `traffic` and `gpudirect`. `None` where it cannot run.
    fn ask_library(&mut self, case: &Case) -> Option<Result<Answer, String>> {
        let stage = case.in_sight.stage;
        let wants_traffic = case.words.contains(&Requirement::Traffic);
        let wants_answer = wants_traffic
            || case.words.contains(&Requirement::Library)
            || case.gpu_direct.is_some_and(GpuDirect::depends_on_library);
        if !wants_answer || !matches!(stage, Stage::Inside | Stage::BesideRuntime) {
            return None;
        }
        let tried = case.given.iter().filter(|_| wants_traffic);
        let probe = Probe {
            trials: &Vec::from_iter(tried.map(|device| trial_of(device))),
            variables: case.variables,
            is_confined: stage == Stage::BesideRuntime,
        };
        match Asked::about(case.given, case.in_sight.root?, &probe) {
            Ok(asked) => {
                self.has_answered = asked.working.is_ok();
                self.warnings.extend(asked.warnings);
                Some(asked.working)
            }
            Err(_) if matches!(has_libibverbs(case), Ok(Some(false))) => {
                Some(Err(no_library(case.given)))
            }
            Err(error) => {
                self.warnings.push(format!(
                    "libibverbs cannot be asked, so only its files are looked for: {error:#}"
                ));
                None
            }
        }
    }

    fn judge_library(
        &mut self,
        case: &Case,
        asked: Option<&Result<Answer, String>>,
    ) -> Result<Option<String>> {
        match (asked, case.in_sight.root) {
            (Some(Ok(answer)), _) => {
                for device in case.given {
                    self.prove(
                        device,
                        format!("listed by {}", quote_up_to(&answer.library, 240)),
                    );
                }
                Ok(None)
            }
            (Some(Err(fault)), _) => Ok(Some(fault.clone())),
            (None, Some(root)) if case.in_sight.stage != Stage::Early => {
                missing_files(case.given, root, case.variables)
            }
            (None, _) => Ok(None),
        }
    }

    fn judge_traffic(
        &mut self,
        case: &Case,
        asked: Option<&Result<Answer, String>>,
    ) -> Option<String> {
        let answer = match asked {
            Some(Ok(answer)) => answer,
            Some(Err(_)) if case.words.contains(&Requirement::Library) => {
                return Some("none can be sent without a libibverbs that works".to_owned());
            }
            Some(Err(fault)) => return Some(fault.clone()),
            None => {
                if case.in_sight.is_last_look() && !case.given.is_empty() {
                    let warning = "\"traffic\" is not judged, since the container's libibverbs cannot \
                                   be run here; start the job with `rdma-hook check traffic --`";
                    self.warnings.push(warning.to_owned());
                }
                return None;
            }
        };
        for device in case.given {
            let trial = trial_of(device);
            if answer.trials.get(trial.name) == Some(&Ok(())) {
                self.prove(device, proof_of(&trial).to_owned());
            }
        }
        failed_trials(case.given, answer)
    }

    fn judge_gpu_direct(&mut self, case: &Case, library: Option<&Answer>) -> Option<String> {
        let gpu_direct = case.gpu_direct?;
        self.warnings.extend(gpu_direct.warning(library));
        match gpu_direct.finding(library) {
            Finding::No(fault) => return Some(fault),
            Finding::Yes(way) => {
                for device in case.given {
                    self.prove(device, format!("no obstacle to GPUDirect by {way}"));
                }
            }
            Finding::Unknown(_)
                if !case.in_sight.is_last_look() && gpu_direct.depends_on_library() => {}
            Finding::Unknown(cause) => self.warnings.push(format!("GPUDirect is unknown: {cause}")),
        }
        None
    }

    fn judge_gids(&mut self, case: &Case) -> Option<String> {
        let InSight { network, stage, .. } = case.in_sight;
        if network == NetworkSight::Missing {
            return None;
        }
        self.warnings.extend(weak_gids(case.given));
        self.gid_index = common_gid_index(case.given);
        let fault = missing_gids(case.given)?;
        if network == NetworkSight::Settled {
            return Some(fault);
        }
        if stage == Stage::Outside {
            let doubt = "\"gid\" cannot be judged before the container's network is connected";
            self.warnings.push(format!("{doubt}: so far {fault}"));
        }
        None
    }

    fn judge_settings(&mut self, case: &Case) -> Result<Option<String>> {
        if case.in_sight.stage == Stage::Early {
            return Ok(None);
        }
        let settings = Settings::judge(case.given, case.variables, &case.in_sight)?;
        self.warnings.extend(settings.warnings);
        Ok(settings.fault)
    }

    fn prove(&mut self, device: &Device, proof: String) {
        self.proofs.entry(device.index).or_default().push(proof);
    }
}

fn as_fault(judged: Result<Option<String>>) -> Option<String> {
    judged.unwrap_or_else(|error| Some(format!("{error:#}")))
}

/// `None` while the container's mounts may still bring one.
fn has_libibverbs(case: &Case) -> Result<Option<bool>> {
    let Some(root) = case.in_sight.root else {
        // `plan` has no image, and says what happens to a job that uses RDMA.
        return Ok((case.in_sight.stage != Stage::Early).then_some(true));
    };
    let has_it = Loader::of(root, case.variables)?.libibverbs().is_some();
    Ok((has_it || case.in_sight.stage != Stage::Early).then_some(has_it))
}
