//! What a verdict does to a start. That depends on who has asked for each word that fails.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::verdict::Verdict;
use crate::phrase::joined;
use crate::policy::{Enforce, Requirement, Requirements};
use crate::variables::REQUIRE;

/// The step sends this to the hook's relay, and that sends it on to the NRI plugin.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Findings {
    /// Why the container must not start. It has every word that stops it.
    pub refusal: Option<String>,
    /// All warnings as one line. A refusal has none beside it.
    pub warning: Option<String>,
    /// Those that do not plainly hold.
    pub words: BTreeMap<Requirement, WordOutcome>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub(crate) enum WordOutcome {
    Refused,
    /// It fails, and the container starts all the same.
    Warned,
    NotJudged,
}

impl Findings {
    pub(crate) fn of(verdict: &Verdict, requirements: &Requirements) -> Self {
        let is_enforced = match requirements.enforce {
            Enforce::Always => true,
            Enforce::Verbs => verdict.has_libibverbs,
            Enforce::MultiNode | Enforce::Never => false,
        };
        let (enforced, spared): (BTreeSet<_>, BTreeSet<_>) = verdict
            .failures
            .keys()
            .partition(|word| is_enforced || requirements.own.contains(word));
        if !enforced.is_empty() {
            let faults = faults_of(&enforced, verdict, requirements);
            return Self {
                refusal: Some(faults + &waiver_of(&enforced, requirements)),
                warning: None,
                words: enforced
                    .iter()
                    .map(|&it| (it, WordOutcome::Refused))
                    .collect(),
            };
        }

        let mut findings = Self::default();
        let mut warnings = Vec::new();
        if let Some(lead) = what_has_spared(requirements.enforce, verdict.has_libibverbs)
            && !spared.is_empty()
        {
            let faults = faults_of(&spared, verdict, requirements);
            warnings.push(format!("{lead} would have refused this start: {faults}"));
            findings.mark(spared, WordOutcome::Warned);
        }
        // A plain job has no use for advice on RDMA that it never asked for.
        if is_enforced || verdict.has_libibverbs || !requirements.own.is_empty() {
            warnings.extend(verdict.warnings.iter().map(|(_, text)| text.clone()));
            findings.mark(
                verdict.warnings.iter().map(|(word, _)| *word),
                WordOutcome::Warned,
            );
        }
        warnings.extend(verdict.what_is_not_judged());
        findings.mark(verdict.unjudged.keys().copied(), WordOutcome::NotJudged);
        findings.warning = (!warnings.is_empty()).then(|| warnings.join("; "));
        findings
    }

    fn mark(&mut self, words: impl IntoIterator<Item = Requirement>, outcome: WordOutcome) {
        self.words
            .extend(words.into_iter().map(|word| (word, outcome)));
    }
}

/// `None` where a failure that stops nothing is no news. Administrators search their logs for these words.
fn what_has_spared(enforce: Enforce, has_libibverbs: bool) -> Option<&'static str> {
    match (enforce, has_libibverbs) {
        (Enforce::Never, true) => Some("enforce = \"verbs\" or \"always\""),
        (Enforce::Never, false) => Some("enforce = \"always\", though not \"verbs\","),
        (Enforce::MultiNode, true) => Some("on more than one node, the policy"),
        (Enforce::MultiNode, false) | (Enforce::Verbs | Enforce::Always, _) => None,
    }
}

fn faults_of(
    words: &BTreeSet<Requirement>,
    verdict: &Verdict,
    requirements: &Requirements,
) -> String {
    let mut faults = Vec::new();
    let mut said = Vec::new();
    for (word, failure) in &verdict.failures {
        if !words.contains(word) || said.contains(&failure) {
            continue;
        }
        let asker = match requirements.own.contains(word) {
            true => REQUIRE,
            false => "the policy's \"require\"",
        };
        let culprit = failure.culprit;
        faults.push(format!(
            "{culprit}: {failure} ({asker} asks for \"{word}\")"
        ));
        said.push(failure);
    }
    faults.join(". Also, ")
}

/// The new value replaces the job's, so it keeps all that the job has required or waived so far.
fn waiver_of(failed: &BTreeSet<Requirement>, requirements: &Requirements) -> String {
    if failed.is_subset(&requirements.own) {
        return String::new();
    }
    let kept = requirements.own.difference(failed).map(ToString::to_string);
    let waived = requirements
        .waived
        .union(failed)
        .map(|word| format!("^{word}"));
    format!(
        ". To start anyway, set {REQUIRE}={}",
        joined(kept.chain(waived), ",")
    )
}
