//! The forms that the policy's values take. Each function reads the key of its name.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use log::Level;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use toml::Value;

use super::memlock;
use super::requirement::Requirement;
use crate::selection::Selection;
use crate::toml_file::read_value;
use crate::vocabulary::one_of;

pub(super) fn allow<'de, D: Deserializer<'de>>(value: D) -> Result<Selection, D::Error> {
    read_value(value, |value| of_the_host(selection(value)?))
}

pub(super) fn default<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Selection>, D::Error> {
    read_value(value, selection).map(Some)
}

/// A list of words, or one string as `RDMA_REQUIRE` takes it.
pub(super) fn require<'de, D: Deserializer<'de>>(
    value: D,
) -> Result<BTreeSet<Requirement>, D::Error> {
    const FORM: &str = "must be a list of words in quotes, such as [\"ready\"]";
    read_value(value, |value| {
        let items = value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice);
        let mut requirements = BTreeSet::new();
        for item in items {
            requirements.extend(Requirement::parse_list(item.as_str().context(FORM)?)?);
        }
        Ok(requirements)
    })
}

pub(super) fn memlock<'de, D: Deserializer<'de>>(value: D) -> Result<Option<u64>, D::Error> {
    read_value(value, |value| {
        memlock::parse(value.as_str().context(memlock::FORM)?)
    })
}

pub(super) fn log_file<'de, D: Deserializer<'de>>(value: D) -> Result<Option<PathBuf>, D::Error> {
    read_value(value, |value| match value.as_str() {
        Some(path) if path.starts_with('/') => Ok(Some(path.into())),
        _ => bail!("must be an absolute path, in quotes"),
    })
}

pub(super) fn log_level<'de, D: Deserializer<'de>>(value: D) -> Result<Level, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "lowercase")]
    enum Word {
        Error,
        #[serde(alias = "warning")]
        Warn,
        Info,
        Debug,
    }
    Ok(match word(value)? {
        Word::Error => Level::Error,
        Word::Warn => Level::Warn,
        Word::Info => Level::Info,
        Word::Debug => Level::Debug,
    })
}

/// For any key whose value is one of an enum's words.
pub(super) fn word<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    value: D,
) -> Result<T, D::Error> {
    read_value(value, |value| {
        Ok(one_of(value.as_str().unwrap_or_default())?)
    })
}

fn selection(value: &Value) -> Result<Selection> {
    let form = "must be a selection in quotes, such as \"link=ib\" or \"mlx5_0,mlx5_1\"";
    parse_selection(value.as_str().context(form)?)
}

pub(super) fn parse_selection(text: &str) -> Result<Selection> {
    Selection::parse_strictly(text)?.context("is empty; write \"none\" for no device")
}

/// Only `default` is about one container. The other selections must mean the same for all.
pub(super) fn of_the_host(selection: Selection) -> Result<Selection> {
    ensure!(
        !selection.uses_allocated(),
        "\"allocated\" comes from a container's variables, which must not shape the policy; use \
         it in \"default\", or use grant = false"
    );
    Ok(selection)
}
