//! Reading another program's TOML file, whose keys are not known beforehand.

use anyhow::{Result, anyhow};
use toml::{Table, Value};

use crate::input_limits;

pub(super) fn parse(text: &str) -> Result<Table> {
    text.parse().map_err(|error: toml::de::Error| {
        let line = input_limits::line_at(text.as_bytes(), error.span().unwrap_or_default().start);
        anyhow!("line {line} is not valid TOML: {}", error.message())
    })
}

pub(super) fn value_at<'a>(table: &'a Table, keys: &[&str]) -> Option<&'a Value> {
    let (first, others) = keys.split_first()?;
    others.iter().try_fold(table.get(*first)?, Value::get)
}

/// Each value that is no table, with the keys that lead to it.
pub(super) fn flattened(table: Table) -> Vec<(Vec<String>, Value)> {
    let mut values = Vec::new();
    for (key, value) in table {
        match value {
            Value::Table(inner) => {
                for (keys, value) in flattened(inner) {
                    values.push(([vec![key.clone()], keys].concat(), value));
                }
            }
            value => values.push((vec![key], value)),
        }
    }
    values
}
