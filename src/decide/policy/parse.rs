//! From the policy's text to a `Policy`.
//!
//! The keys are taken one by one and not through serde, whose errors could neither suggest the key
//! that was meant nor name the line of a group that refers to itself.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use toml::de::{DeTable, DeValue};

use super::{Grant, Management, OnUnavailable, Policy};
use crate::host::is_file_name;
use crate::phrase::{joined, quote, suggestion};
use crate::selection::{Part, Selection};

const KEYS: [&str; 7] = [
    "allow",
    "grant",
    "management",
    "on_unavailable",
    "runtime",
    "log_file",
    "groups",
];
const MANAGEMENT: [(&str, Management); 3] = [
    ("never", Management::Never),
    ("privileged", Management::Privileged),
    ("always", Management::Always),
];
const ON_UNAVAILABLE: [OnUnavailable; 3] = [
    OnUnavailable::Skip,
    OnUnavailable::FailPf,
    OnUnavailable::Fail,
];

impl Policy {
    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let file = File { text, path };
        let table = DeTable::parse(text).map_err(|error| file.syntax_error(&error))?;

        let mut policy = Self::default();
        let mut group_spans = BTreeMap::new();
        for (key, value) in table.get_ref() {
            let (name, value) = (key.get_ref(), value.get_ref());
            match value.as_table() {
                Some(groups) if name == "groups" => {
                    group_spans = policy.add_groups(groups, &file)?
                }
                _ => policy
                    .set(name, value)
                    .with_context(|| file.place(name, &key.span()))?,
            }
        }

        // A group can be used before the line that defines it, so references are checked last.
        let mut nesting = policy.groups.nesting_check();
        for (name, span) in &group_spans {
            nesting
                .depth(name)
                .with_context(|| file.place(name, span))?;
        }
        if let Some(value) = table.get_ref().get("allow") {
            for name in policy.allow.groups() {
                policy
                    .groups
                    .get(name)
                    .with_context(|| file.place("allow", &value.span()))?;
            }
        }
        Ok(policy)
    }

    fn set(&mut self, key: &str, value: &DeValue) -> Result<()> {
        match key {
            "allow" => self.allow = selection(value)?,
            "grant" => self.grant = grant(value)?,
            "management" => self.management = one_of(value, &MANAGEMENT)?,
            "on_unavailable" => {
                self.on_unavailable =
                    one_of(value, &ON_UNAVAILABLE.map(|mode| (mode.name(), mode)))?
            }
            // A relative path would be looked up in the bundle, which is the working directory of
            // a hook and of a runtime.
            "runtime" => ensure!(
                value
                    .as_str()
                    .is_some_and(|name| name.starts_with('/') || is_file_name(name)),
                "must be a program's name or absolute path, in quotes"
            ),
            "log_file" => match value.as_str() {
                Some(path) if path.starts_with('/') => self.log_file = Some(path.into()),
                _ => bail!("must be an absolute path, in quotes"),
            },
            "groups" => {
                bail!("must be a table: write [groups], then lines of name = \"selection\"")
            }
            _ => bail!(
                "unknown key{}; the keys are {}",
                suggestion(key, KEYS),
                joined(KEYS, ", ")
            ),
        }
        Ok(())
    }

    /// Returns where in the text each group's name stands.
    fn add_groups(
        &mut self,
        groups: &DeTable,
        file: &File,
    ) -> Result<BTreeMap<String, Range<usize>>> {
        let mut spans = BTreeMap::new();
        for (key, value) in groups {
            let name = key.get_ref().to_ascii_lowercase();
            self.add_group(&name, value.get_ref())
                .with_context(|| file.place(&name, &key.span()))?;
            spans.insert(name, key.span());
        }
        Ok(spans)
    }

    fn add_group(&mut self, name: &str, value: &DeValue) -> Result<()> {
        // TOML puts every line after [groups] into that table, where a key of the policy would
        // silently do nothing. "management" is also a natural name for a group of devices.
        let is_misplaced_key = match name {
            "management" => one_of(value, &MANAGEMENT).is_ok(),
            _ => KEYS.contains(&name),
        };
        ensure!(
            !is_misplaced_key,
            "this is a key of the policy, not a group; move it above [groups]"
        );
        ensure!(
            !name.is_empty()
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')),
            "a group's name takes letters, digits, '-', '_' and '.'"
        );
        self.groups.add(name, selection(value)?)
    }
}

/// The text, for errors that name a line.
struct File<'a> {
    text: &'a str,
    path: &'a Path,
}

impl File<'_> {
    fn place(&self, key: &str, span: &Range<usize>) -> String {
        format!(
            "{}, line {}: key {}",
            self.path.display(),
            self.lines_before(span) + 1,
            quote(key)
        )
    }

    fn syntax_error(&self, error: &toml::de::Error) -> anyhow::Error {
        let lines_before = self.lines_before(&error.span().unwrap_or_default());
        let line = self.text.lines().nth(lines_before).unwrap_or_default();
        anyhow!(
            "{}, line {}: not valid TOML at {}: {}",
            self.path.display(),
            lines_before + 1,
            quote(line.trim()),
            error.message()
        )
    }

    fn lines_before(&self, span: &Range<usize>) -> usize {
        self.text
            .bytes()
            .take(span.start)
            .filter(|&byte| byte == b'\n')
            .count()
    }
}

fn selection(value: &DeValue) -> Result<Selection> {
    let text = value
        .as_str()
        .context("must be a selection in quotes, such as \"link=ib\" or \"mlx5_0,mlx5_1\"")?;
    let selection = Selection::parse(text)?.context("is empty; write \"none\" for no device")?;
    ensure!(
        !selection.parts().any(|part| *part == Part::Allocated),
        "\"allocated\" comes from a container's variables, which must not shape the policy; use \
         grant = false"
    );
    Ok(selection)
}

fn grant(value: &DeValue) -> Result<Grant> {
    match (value.as_bool(), value.as_str()) {
        (Some(true), _) | (_, Some("true")) => Ok(Grant::Always),
        (Some(false), _) | (_, Some("false")) => Ok(Grant::Never),
        (_, Some("auto")) => Ok(Grant::Auto),
        _ => bail!("must be true, false or \"auto\""),
    }
}

fn one_of<T: Copy>(value: &DeValue, choices: &[(&str, T)]) -> Result<T> {
    match choices
        .iter()
        .find(|(name, _)| value.as_str() == Some(name))
    {
        Some((_, choice)) => Ok(*choice),
        None => bail!(
            "must be one of {}",
            joined(choices.iter().map(|(name, _)| quote(name)), ", ")
        ),
    }
}
