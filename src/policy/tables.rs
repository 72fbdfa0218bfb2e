//! The policy's tables, `[groups]` and `[expect]`.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::values;
use crate::selection::{Groups, Selection};
use crate::toml_file::read_value;

/// A line of `[expect]`: the node is to have this many usable devices that match.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Expectation {
    pub selection: Selection,
    pub least: usize,
}

pub(super) fn groups<'de, D: Deserializer<'de>>(table: D) -> Result<Groups, D::Error> {
    /// Like `allow`, a group must mean the same for every container.
    #[derive(Deserialize)]
    struct Group(#[serde(deserialize_with = "values::allow")] Selection);

    let lines = BTreeMap::<String, Group>::deserialize(table)?.into_iter();
    Ok(Groups::of(lines.map(|(name, Group(it))| (name, it))))
}

/// In the order of their keys.
pub(super) fn expect<'de, D: Deserializer<'de>>(table: D) -> Result<Vec<Expectation>, D::Error> {
    #[derive(Deserialize)]
    struct Count(#[serde(deserialize_with = "count")] usize);

    let mut expectations = Vec::new();
    for (key, Count(least)) in BTreeMap::<String, Count>::deserialize(table)? {
        let selection = expected_selection(&key).map_err(Error::custom)?;
        expectations.push(Expectation { selection, least });
    }
    Ok(expectations)
}

pub(super) fn expected_selection(key: &str) -> Result<Selection> {
    values::of_the_host(values::parse_selection(key)?)
}

fn count<'de, D: Deserializer<'de>>(value: D) -> Result<usize, D::Error> {
    read_value(value, |value| {
        let count = value.as_integer().and_then(|it| it.try_into().ok());
        count.context("must be a number of devices, as in \"link=ib\" = 8")
    })
}
