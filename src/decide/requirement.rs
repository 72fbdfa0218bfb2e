//! What a job can require of its start, through `RDMA_REQUIRE` or the policy's `require`.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use super::{Origin, Policy, REQUIRE, Variables};
use crate::image::SearchPath;
use crate::limits;
use crate::phrase::{joined, quote, suggestion};
use crate::selection::is_quote;

const READY: &str = "ready";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Requirement {
    Device,
    Active,
    Gid,
    Library,
    Memlock,
}

impl Requirement {
    /// What `ready` stands for. This is a promise: a word that is added later stays out of it.
    const READY: [Self; 5] = [
        Self::Device,
        Self::Active,
        Self::Gid,
        Self::Library,
        Self::Memlock,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Device => "device",
            Self::Active => "active",
            Self::Gid => "gid",
            Self::Library => "library",
            Self::Memlock => "memlock",
        }
    }

    /// Words with commas, semicolons or blanks between them.
    pub fn parse_list(text: &str) -> Result<BTreeSet<Self>> {
        ensure!(
            text.len() <= limits::SELECTION,
            "the list is longer than the limit of {} KiB; name each word once",
            limits::SELECTION / 1024
        );
        let mut requirements = BTreeSet::new();
        let words =
            text.split(|c: char| matches!(c, ',' | ';') || c.is_whitespace() || is_quote(c));
        for word in words.filter(|word| !word.is_empty()) {
            requirements.extend(Self::meant_by(word)?);
        }
        Ok(requirements)
    }

    fn meant_by(word: &str) -> Result<Vec<Self>> {
        if word.eq_ignore_ascii_case(READY) {
            return Ok(Self::READY.into());
        }
        for requirement in Self::READY {
            if word.eq_ignore_ascii_case(requirement.name()) {
                return Ok(vec![requirement]);
            }
        }
        let names = Self::READY.map(Self::name);
        bail!(
            "unknown word {}{}; the words are {}, and {READY} for all of these",
            quote(word),
            suggestion(word, names.into_iter().chain([READY])),
            joined(names, ", ")
        )
    }
}

/// What one container must get, or else not start.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    pub min_devices: usize,
    own: BTreeSet<Requirement>,
    of_policy: BTreeSet<Requirement>,
    /// Where `library` is to look.
    pub search_path: SearchPath,
}

impl Needs {
    pub fn of(
        variables: &Variables,
        policy: &Policy,
        origin: Origin,
        asks_for_none: bool,
    ) -> Result<Self> {
        let mut of_policy = policy.require.clone();
        // A site that requires a device does not mean to stop the containers that want none.
        if asks_for_none || origin == Origin::SiteDefault {
            of_policy.remove(&Requirement::Device);
        }
        Ok(Self {
            min_devices: variables.min_devices()?,
            own: variables.requirements()?,
            of_policy,
            search_path: variables.search_path(),
        })
    }

    /// For a run of the hook that another follows, which will count the devices of both.
    pub fn leave_counting_to_next_run(&mut self) {
        self.min_devices = 0;
        self.own.remove(&Requirement::Device);
        self.of_policy.remove(&Requirement::Device);
    }

    pub fn includes(&self, requirement: Requirement) -> bool {
        self.own.contains(&requirement) || self.of_policy.contains(&requirement)
    }

    /// How a refusal starts, if a container that is given `count` devices must meet `requirement`.
    pub(super) fn demand(&self, requirement: Requirement, count: usize) -> Option<String> {
        // To the policy, the libraries and limits of a container without a device do not matter.
        let policy_cares = count > 0 || requirement == Requirement::Device;
        let author = if self.own.contains(&requirement) {
            REQUIRE
        } else if self.of_policy.contains(&requirement) && policy_cares {
            "the policy's \"require\""
        } else {
            return None;
        };
        Some(format!("{author} asks for \"{}\"", requirement.name()))
    }
}
