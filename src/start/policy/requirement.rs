//! What a job can require of its start, through `RDMA_REQUIRE` or the policy's `require`.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use std::fmt;

use crate::start::limits;
use crate::start::phrase::{joined, quote, suggestion};
use crate::start::selection::is_quote;
use crate::start::vocabulary::one_of;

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

    /// Words with commas, semicolons or blanks between them.
    pub(crate) fn parse_list(text: &str) -> Result<BTreeSet<Self>> {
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
