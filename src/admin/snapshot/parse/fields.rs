//! The words that follow the keyword and the subject in a line of a snapshot.

use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};

use crate::admin::snapshot::format::UNREADABLE;
use crate::host::{Fact, is_file_name};
use crate::phrase::quote;

/// The values of `net=` and of `upper=`.
#[derive(Clone)]
pub(super) struct Interfaces {
    pub own: Vec<String>,
    pub upper: Vec<String>,
}

/// The words of a line that have not been taken yet.
pub(super) struct Fields<'a>(Vec<&'a str>);

impl<'a> Fields<'a> {
    pub(super) fn new(words: &'a [String]) -> Self {
        Self(words.iter().map(String::as_str).collect())
    }

    /// The value of the first `key=value`.
    pub(super) fn take(&mut self, key: &str) -> Option<&'a str> {
        value_of(
            key,
            self.take_first(|field| value_of(key, field).is_some())?,
        )
    }

    pub(super) fn value<T>(
        &mut self,
        key: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(text) = self.take(key) else {
            return Ok(None);
        };
        let value = parse(text).with_context(|| format!("bad {key} {}", quote(text)))?;
        Ok(Some(value))
    }

    /// Like `value`, for an attribute that may have been unreadable.
    pub(super) fn fact<T>(
        &mut self,
        key: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Fact<T>> {
        if self
            .take_first(|field| value_of(key, field) == Some(UNREADABLE))
            .is_some()
        {
            return Ok(Fact::Unreadable);
        }
        Ok(self.value(key, parse)?.into())
    }

    pub(super) fn flag(&mut self, word: &str) -> bool {
        self.take_first(|field| field == word).is_some()
    }

    pub(super) fn positional(&mut self) -> Option<&'a str> {
        self.take_first(|_| true)
    }

    fn take_first(&mut self, is_wanted: impl Fn(&str) -> bool) -> Option<&'a str> {
        let position = self.0.iter().position(|field| is_wanted(field))?;
        Some(self.0.remove(position))
    }

    pub(super) fn interfaces(&mut self) -> Result<Interfaces> {
        Ok(Interfaces {
            own: self.names("net")?,
            upper: self.names("upper")?,
        })
    }

    fn names(&mut self, key: &str) -> Result<Vec<String>> {
        let mut names = Vec::new();
        while let Some(name) = self.take(key) {
            names.push(file_name(name)?);
        }
        Ok(names)
    }

    /// Fails if a word is left over.
    pub(super) fn finish(self, keyword: &str) -> Result<()> {
        if let Some(field) = self.0.first() {
            bail!("{keyword} does not take {}", quote(field));
        }
        Ok(())
    }
}

fn value_of<'a>(key: &str, field: &'a str) -> Option<&'a str> {
    field.strip_prefix(key)?.strip_prefix('=')
}

pub(super) fn file_name(name: &str) -> Result<String> {
    ensure!(
        is_file_name(name),
        "{} cannot be a name in sysfs or /dev",
        quote(name)
    );
    Ok(name.to_owned())
}

pub(super) fn parsed<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

pub(super) fn hexadecimal(text: &str) -> Option<u16> {
    u16::from_str_radix(text, 16).ok()
}

pub(super) fn octal(text: &str) -> Option<u32> {
    u32::from_str_radix(text, 8).ok()
}
