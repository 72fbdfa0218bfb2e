//! What a job can require of its start, through `RDMA_REQUIRE` or the policy's `require`.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use std::fmt;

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

    /// For the policy, where there is nothing to waive.
    pub(crate) fn parse_list(text: &str) -> Result<BTreeSet<Self>> {
        let list = WordList::parse(text)?;
        ensure!(
            list.waived.is_empty(),
            "only a job can waive a word with ^; list the words that you want"
        );
        Ok(list.required)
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

/// Words as a job writes them: `ready,^library`.
#[derive(Default)]
pub(crate) struct WordList {
    pub required: BTreeSet<Requirement>,
    pub waived: BTreeSet<Requirement>,
}

impl WordList {
    /// There are commas, semicolons or blanks between the words.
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
            list.required.extend(meant);
        }
        list.required = &list.required - &list.waived;
        Ok(list)
    }
}
