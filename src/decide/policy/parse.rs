//! From the policy's text to a `Policy`.
//!
//! The keys are taken one by one and not through serde, whose errors could neither suggest the key
//! that was meant nor name the line of a group that refers to itself.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use toml::de::{DeTable, DeValue};

use super::{Expectation, Grant, Management, OnUnavailable, Policy, RealRuntime};
use crate::decide::{Requirement, memlock};
use crate::host::is_file_name;
use crate::limits;
use crate::logging::Level;
use crate::phrase::{joined, quote, suggestion};
use crate::selection::Selection;

const KEYS: [&str; 12] = [
    "allow",
    "default",
    "require",
    "grant",
    "management",
    "on_unavailable",
    "memlock",
    "runtime",
    "log_file",
    "log_level",
    "expect",
    "groups",
];
/// A policy may have had a group of this name before the key existed, and it must go on working.
const KEYS_THAT_MAY_BE_GROUPS: [&str; 5] = ["memlock", "default", "require", "log_level", "expect"];
const LOG_LEVELS: [(&str, Level); 5] = [
    ("error", Level::Error),
    ("warn", Level::Warn),
    ("warning", Level::Warn),
    ("info", Level::Info),
    ("debug", Level::Debug),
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
            match (key.get_ref().as_ref(), value.get_ref()) {
                ("groups", DeValue::Table(groups)) => {
                    group_spans = policy.add_groups(groups, &file)?;
                }
                ("expect", DeValue::Table(_)) => {}
                (name, value) => policy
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
        let selections = [
            ("allow", Some(&policy.allow)),
            ("default", policy.default.as_ref()),
        ];
        for (key, selection) in selections {
            if let (Some(selection), Some(value)) = (selection, table.get_ref().get(key)) {
                policy
                    .check_groups_exist(selection)
                    .with_context(|| file.place(key, &value.span()))?;
            }
        }
        if let Some(value) = table.get_ref().get("allow") {
            ensure!(
                !policy.groups.depends_on_gpus(&policy.allow),
                "{}: near=gpus depends on the container, which must not shape the policy; use it \
                 in \"default\", or name a GPU's address",
                file.place("allow", &value.span())
            );
        }
        let expect = table.get_ref().get("expect");
        for (key, value) in expect
            .and_then(|it| it.get_ref().as_table())
            .into_iter()
            .flatten()
        {
            policy
                .add_expectation(key.get_ref(), value.get_ref())
                .with_context(|| file.place(key.get_ref(), &key.span()))?;
        }
        Ok(policy)
    }

    fn check_groups_exist(&self, selection: &Selection) -> Result<()> {
        for name in selection.groups() {
            self.groups.get(name)?;
        }
        Ok(())
    }

    fn add_expectation(&mut self, key: &str, value: &DeValue) -> Result<()> {
        ensure!(
            !is_like_a_key(key),
            "this is a key of the policy, not a selection; move it above [expect]"
        );
        let number = value.as_integer();
        let least = number.and_then(|it| usize::from_str_radix(it.as_str(), it.radix()).ok());
        let least = least.context("must be a number of devices, as in \"link=ib\" = 8")?;
        let selection = of_the_host(parse_selection(key)?)?;
        self.check_groups_exist(&selection)?;
        self.expect.push(Expectation { selection, least });
        Ok(())
    }

    pub(super) fn set(&mut self, key: &str, value: &DeValue) -> Result<()> {
        match key {
            "allow" => self.allow = of_the_host(selection(value)?)?,
            "default" => self.default = Some(selection(value)?),
            "require" => self.require = requirements(value)?,
            "log_level" => self.log_level = one_of(value, &LOG_LEVELS)?,
            "expect" => bail!("must be a table: write [expect], then lines of \"selection\" = 8"),
            "memlock" => self.memlock = memlock::parse(value.as_str().context(memlock::FORM)?)?,
            "grant" => self.grant = grant(value)?,
            "management" => self.management = one_of(value, &MANAGEMENT)?,
            "on_unavailable" => {
                self.on_unavailable =
                    one_of(value, &ON_UNAVAILABLE.map(|mode| (mode.name(), mode)))?
            }
            // A relative path would be looked up in the bundle, which is the working directory of
            // a hook and of a runtime.
            "runtime" => match value.as_str() {
                Some(name) if name.starts_with('/') || is_file_name(name) => {
                    self.runtime = RealRuntime::Named(name.to_owned());
                }
                _ => bail!("must be a program's name or absolute path, in quotes"),
            },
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
            _ if KEYS_THAT_MAY_BE_GROUPS.contains(&name) => !value.is_str(),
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
        self.groups.add(name, of_the_host(selection(value)?)?)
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
        limits::line_at(self.text.as_bytes(), span.start) - 1
    }
}

fn selection(value: &DeValue) -> Result<Selection> {
    let text = value
        .as_str()
        .context("must be a selection in quotes, such as \"link=ib\" or \"mlx5_0,mlx5_1\"")?;
    parse_selection(text)
}

fn parse_selection(text: &str) -> Result<Selection> {
    Selection::parse_strictly(text)?.context("is empty; write \"none\" for no device")
}

/// Only `default` is about one container. The other selections must mean the same for all.
fn of_the_host(selection: Selection) -> Result<Selection> {
    ensure!(
        !selection.uses_allocated(),
        "\"allocated\" comes from a container's variables, which must not shape the policy; use \
         it in \"default\", or use grant = false"
    );
    Ok(selection)
}

/// A list of words, or one string as `RDMA_REQUIRE` takes it.
fn requirements(value: &DeValue) -> Result<BTreeSet<Requirement>> {
    const FORM: &str = "must be a list of words in quotes, such as [\"ready\"]";
    let Some(list) = value.as_array() else {
        return Requirement::parse_list(value.as_str().context(FORM)?);
    };
    let mut requirements = BTreeSet::new();
    for word in list {
        requirements.extend(Requirement::parse_list(
            word.get_ref().as_str().context(FORM)?,
        )?);
    }
    Ok(requirements)
}

pub(super) fn is_like_a_key(name: &str) -> bool {
    KEYS.contains(&name.to_ascii_lowercase().replace('-', "_").as_str())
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
