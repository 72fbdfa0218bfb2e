//! JSON as runtimes write it and take it, which is less strict than serde_json is.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde::de::{DeserializeOwned, Deserializer};

use super::stand_ins;
use crate::limits;

/// Parses a JSON object whose strings need not be Unicode.
pub fn parse_object<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let text = stand_ins::put_in(limits::without_bom(bytes));
    ensure!(text.trim_start().starts_with('{'), "not a JSON object");
    Ok(serde_json::from_str(&text)?)
}

/// Writes what `parse_object` has read, with the strings' bytes as they were.
pub fn write(value: &serde_json::Value) -> Vec<u8> {
    stand_ins::take_out(&value.to_string())
}

/// Go writes `null` for an empty list or an unset part.
pub fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}
