//! What a job can require of its start, through `RDMA_REQUIRE` or the policy's `require`.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::choices::Enforce;
use crate::input_limits;
use crate::phrase::{joined, quote, suggestion};
use crate::selection::is_quote;
use crate::vocabulary::one_of;

const READY: &str = "ready";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Requirement {
    Device,
    Active,
    Gid,
    Library,
    Memlock,
    Settings,
    Traffic,
    Gpudirect,
    Nccl,
    Ucx,
    Libfabric,
    Mpi,
}

impl Requirement {
    /// What `ready` stands for. This is a promise: a word that is added later stays out of it.
    pub(crate) const READY: [Self; 5] = [
        Self::Device,
        Self::Active,
        Self::Gid,
        Self::Library,
        Self::Memlock,
    ];

    /// Each demands RDMA of the library that it is named for.
    pub(crate) const LIBRARIES: [Self; 4] = [Self::Nccl, Self::Ucx, Self::Libfabric, Self::Mpi];

    pub(crate) const ALL: [Self; 12] = [
        Self::Device,
        Self::Active,
        Self::Gid,
        Self::Library,
        Self::Memlock,
        Self::Settings,
        Self::Traffic,
        Self::Gpudirect,
        Self::Nccl,
        Self::Ucx,
        Self::Libfabric,
        Self::Mpi,
    ];

    /// Each word with what it says, for the help and the manual.
    pub(crate) fn glossary() -> Vec<(String, &'static str)> {
        let mut entries = Vec::from(Self::ALL.map(|word| (word.to_string(), word.meaning())));
        entries.insert(
            Self::READY.len(),
            (READY.to_owned(), "The five words above hold"),
        );
        entries
    }

    fn meaning(self) -> &'static str {
        match self {
            Self::Device => "There is a device, and the job's user can open each",
            Self::Active => "Each device has an active port",
            Self::Gid => "Each RoCE device has an address to send from",
            Self::Library => "The job's own libibverbs lists each device",
            Self::Memlock => "The job can lock 1 GiB of memory",
            Self::Settings => "The job's main library will use RDMA",
            Self::Traffic => "Each device carries an RDMA write to itself",
            Self::Gpudirect => "Nothing certainly keeps the NICs from the GPUs' memory",
            Self::Nccl => "NCCL or RCCL will use RDMA",
            Self::Ucx => "UCX will use RDMA",
            Self::Libfabric => "libfabric will use RDMA",
            Self::Mpi => "MPI will use RDMA",
        }
    }

    /// For the policy, where there is nothing to waive.
    pub(crate) fn parse_list(text: &str) -> Result<BTreeSet<Self>> {
        let list = Requirements::parse(text)?;
        ensure!(
            list.waived.is_empty(),
            "only a job can waive a word with ^; list the words that you want"
        );
        Ok(list.own)
    }

    fn meant_by(word: &str) -> Result<Vec<Self>> {
        if word.eq_ignore_ascii_case(READY) {
            return Ok(Self::READY.into());
        }
        ensure!(
            !word.eq_ignore_ascii_case("peers"),
            "\"peers\" is no word, since only a task knows its rank; start the job's tasks with `rdma-hook check --peers -- COMMAND`"
        );
        match one_of(&word.to_ascii_lowercase()) {
            Ok(requirement) => Ok(vec![requirement]),
            Err(unknown) => bail!(
                "unknown word {}{}; the words are {}, and {READY} for {}",
                quote(word),
                suggestion(word, unknown.known.iter().chain([&READY])),
                unknown.choices(),
                joined(Self::READY, ",")
            ),
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// What one container must get, or else not start.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Requirements {
    /// The words that the job itself asks for.
    pub own: BTreeSet<Requirement>,
    pub waived: BTreeSet<Requirement>,
    /// Without those that the job has waived.
    pub of_policy: BTreeSet<Requirement>,
    /// `MultiNode` is left only for a step on one node. For any other container it has become `Verbs`.
    pub enforce: Enforce,
    pub min_devices: usize,
}

impl Requirements {
    pub(crate) fn includes(&self, word: Requirement) -> bool {
        self.own.contains(&word) || self.of_policy.contains(&word)
    }

    pub(crate) fn has_words(&self) -> bool {
        !self.own.is_empty() || !self.of_policy.is_empty()
    }

    /// Those that a container with this many devices must meet. To the policy, the libraries and
    /// limits of a container without a device do not matter.
    pub(crate) fn words_for(&self, device_count: usize) -> BTreeSet<Requirement> {
        let of_policy = self.of_policy.iter().filter(|_| device_count > 0);
        self.own.iter().chain(of_policy).copied().collect()
    }

    /// Where two policies have a say, the stricter `enforce` holds for the words of both.
    pub(crate) fn add_policy_of(&mut self, other: &Self) {
        if self.of_policy.is_empty()
            || (!other.of_policy.is_empty() && other.enforce > self.enforce)
        {
            self.enforce = other.enforce;
        }
        self.of_policy.extend(&other.of_policy);
    }

    /// Reads words as a job writes them: `ready,^library`. There are commas, semicolons or blanks
    /// between them.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        ensure!(
            text.len() <= input_limits::SELECTION,
            "the list is longer than the limit of {} KiB; name each word once",
            input_limits::SELECTION / 1024
        );
        let mut list = Self::default();
        let text = text.replace('^', ",^");
        let words =
            text.split(|c: char| matches!(c, ',' | ';') || c.is_whitespace() || is_quote(c));
        for word in words.filter(|word| !word.is_empty()) {
            if let Some(waived) = word.strip_prefix('^') {
                ensure!(
                    !waived.is_empty(),
                    "write ^ directly before its word, as in ^library"
                );
                list.waived.extend(Requirement::meant_by(waived)?);
                continue;
            }
            ensure!(
                !word.starts_with(['!', '-', '~']),
                "only ^ waives a word, as in ^library"
            );
            let meant = Requirement::meant_by(word)?;
            // In a selection, one ^ excludes all that follows.
            ensure!(
                list.waived.is_empty(),
                "{word} after a ^ could be required or waived; put it first, or write ^{word}"
            );
            list.own.extend(meant);
        }
        list.own = &list.own - &list.waived;
        Ok(list)
    }
}
