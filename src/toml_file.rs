//! A TOML file that a person has written, with errors that name its line and key.

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use toml::de::{DeTable, DeValue};
use toml::{Spanned, Value};

use crate::input_limits;
use crate::phrase::{joined, quote, suggestion};
use crate::vocabulary::keys_of;

pub(crate) struct TomlFile<'a> {
    text: &'a str,
    path: &'a Path,
    table: Spanned<DeTable<'a>>,
}

/// A key, with its value.
pub(crate) struct Entry<'a> {
    pub key: &'a str,
    pub value: &'a DeValue<'a>,
    /// From the start of the key to the end of the value.
    span: Range<usize>,
}

impl<'a> TomlFile<'a> {
    pub(crate) fn parse(text: &'a str, path: &'a Path) -> Result<Self> {
        let table = DeTable::parse(text).map_err(|error| {
            let number =
                input_limits::line_at(text.as_bytes(), error.span().unwrap_or_default().start);
            let line = text.lines().nth(number - 1).unwrap_or_default();
            let (path, line) = (path.display(), quote(line.trim()));
            anyhow!(
                "{path}, line {number}: not valid TOML at {line}: {}",
                error.message()
            )
        })?;
        Ok(Self { text, path, table })
    }

    /// `T` is a struct that denies unknown fields.
    pub(crate) fn deserialize<T: DeserializeOwned>(&self) -> Result<T> {
        let keys = keys_of::<T>();
        if let Some(unknown) = self.entries().find(|entry| !keys.contains(&entry.key)) {
            bail!(
                "{}: unknown key{}; the keys are {}",
                self.place(&unknown),
                suggestion(unknown.key, keys),
                joined(keys, ", ")
            );
        }
        T::deserialize(toml::de::Deserializer::from(self.table.clone())).map_err(|error| {
            let place = self.place_of(error.span().unwrap_or_default().start);
            anyhow!("{place}: {}", error.message())
        })
    }

    /// Those that are in no table.
    pub(crate) fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        entries_of(self.table.get_ref())
    }

    pub(crate) fn entry(&self, key: &str) -> Option<Entry<'_>> {
        self.entries().find(|entry| entry.key == key)
    }

    /// Those of the table `name`, in the order of their keys.
    pub(crate) fn entries_in(&self, name: &str) -> impl Iterator<Item = Entry<'_>> {
        let table = self.entry(name).and_then(|entry| entry.value.as_table());
        table.into_iter().flat_map(entries_of)
    }

    /// `FILE, line 3: key "allow"`
    pub(crate) fn place(&self, entry: &Entry) -> String {
        let line = input_limits::line_at(self.text.as_bytes(), entry.span.start);
        format!(
            "{}, line {line}: key {}",
            self.path.display(),
            quote(entry.key)
        )
    }

    /// The place of the innermost entry that holds the byte at `offset`.
    fn place_of(&self, offset: usize) -> String {
        let tables = self.entries().filter_map(|entry| entry.value.as_table());
        let mut entries = tables.flat_map(entries_of).chain(self.entries());
        match entries.find(|entry| entry.span.contains(&offset)) {
            Some(entry) => self.place(&entry),
            None => self.path.display().to_string(),
        }
    }
}

fn entries_of<'a>(table: &'a DeTable) -> impl Iterator<Item = Entry<'a>> {
    table.iter().map(|(key, value)| Entry {
        key: key.get_ref(),
        value: value.get_ref(),
        // The span of a table is that of its header, which holds its key.
        span: key.span().start.min(value.span().start)..value.span().end,
    })
}

/// For `deserialize_with`: takes any value, so that `read` can say in its own words what is wrong.
pub(crate) fn read_value<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    read: impl FnOnce(&Value) -> Result<T>,
) -> Result<T, D::Error> {
    read(&Value::deserialize(deserializer)?).map_err(|error| Error::custom(format!("{error:#}")))
}
