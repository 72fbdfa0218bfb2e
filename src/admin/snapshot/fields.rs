//! The words that follow the keyword and the subject in a line of a snapshot.

use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};

use super::format::UNREADABLE;
use crate::host::{Fact, is_file_name};
use crate::phrase::quote;

/// The values of `net=` and of `upper=`.
#[derive(Clone)]
pub(crate) struct Interfaces {
    pub own: Vec<String>,
    pub upper: Vec<String>,
}

/// The words of a line that have not been taken yet.
pub(crate) struct Fields<'a>(Vec<&'a str>);

impl<'a> Fields<'a> {
    pub(crate) fn new(words: &'a [String]) -> Self {
        Self(words.iter().map(String::as_str).collect())
    }

    /// The value of the first `key=value`.
    pub(crate) fn take(&mut self, key: &str) -> Option<&'a str> {
        let position = self
            .0
            .iter()
            .position(|field| value_of(key, field).is_some())?;
        value_of(key, self.0.remove(position))
    }

    pub(crate) fn value<T>(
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
    pub(crate) fn fact<T>(
        &mut self,
        key: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Fact<T>> {
        if self.flag(&format!("{key}={UNREADABLE}")) {
            return Ok(Fact::Unreadable);
        }
        Ok(self.value(key, parse)?.into())
    }

    pub(crate) fn flag(&mut self, word: &str) -> bool {
        let Some(position) = self.0.iter().position(|field| *field == word) else {
            return false;
        };
        self.0.remove(position);
        true
    }

    pub(crate) fn positional(&mut self) -> Option<&'a str> {
        if self.0.is_empty() {
            return None;
        }
        Some(self.0.remove(0))
    }

    pub(crate) fn interfaces(&mut self) -> Result<Interfaces> {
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
    pub(crate) fn finish(self, keyword: &str) -> Result<()> {
        if let Some(field) = self.0.first() {
            bail!("{keyword} does not take {}", quote(field));
        }
        Ok(())
    }
}

fn value_of<'a>(key: &str, field: &'a str) -> Option<&'a str> {
    field.strip_prefix(key)?.strip_prefix('=')
}

pub(crate) fn file_name(name: &str) -> Result<String> {
    ensure!(
        is_file_name(name),
        "{} cannot be a name in sysfs or /dev",
        quote(name)
    );
    Ok(name.to_owned())
}

pub(crate) fn parsed<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

pub(crate) fn hexadecimal(text: &str) -> Option<u16> {
    u16::from_str_radix(text, 16).ok()
}

pub(crate) fn octal(text: &str) -> Option<u32> {
    u32::from_str_radix(text, 8).ok()
}

pub(crate) fn short_text(text: &str) -> Option<String> {
    let is_fit = text.len() <= 64 && !text.contains(char::is_control);
    is_fit.then(|| text.to_owned())
}
