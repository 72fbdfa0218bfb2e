//! JSON as runtimes write it and take it, which is less strict than serde_json is.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde::de::{DeserializeOwned, Deserializer};

use super::lossless_text;
use crate::input_limits;

/// Parses a JSON object whose strings need not be Unicode.
pub(crate) fn parse_object<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let text = lossless_text::put_in(input_limits::without_bom(bytes));
    ensure!(text.trim_start().starts_with('{'), "not a JSON object");
    Ok(serde_json::from_str(&text)?)
}

/// Writes what `parse_object` has read, with the strings' bytes as they were.
pub(crate) fn write(value: &serde_json::Value) -> Vec<u8> {
    lossless_text::take_out(&value.to_string())
}

/// Go writes `null` for an empty list or an unset part.
pub(crate) fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}
