//! From the policy's text to a `Policy`. serde reads each value. The checks here are those that
//! concern the keys of a table, or more than one line.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::choices::Management;
use super::keys::Policy;
use super::tables::expected_selection;
use crate::input_limits;
use crate::selection::Selection;
use crate::toml_file::{Entry, TomlFile};
use crate::vocabulary::{keys_of, one_of};

/// A policy may have had a group of this name before the key existed, and it must go on working.
const KEYS_THAT_MAY_BE_GROUPS: [&str; 6] = [
    "memlock",
    "default",
    "require",
    "log_level",
    "expect",
    "enforce",
];
/// Each with the form of its lines.
const TABLES: [(&str, &str); 2] = [
    ("groups", "name = \"selection\""),
    ("expect", "\"selection\" = 8"),
];

impl Policy {
    pub(crate) fn parse(text: &str, path: &Path) -> Result<Self> {
        let file = TomlFile::parse(text, path)?;
        check_tables(&file)?;
        let mut policy: Self = file.deserialize()?;
        policy.check_references(&file)?;
        let misplaced = file
            .entries_in("groups")
            .filter(|entry| policy.was_meant_as_key(entry, &file));
        policy.misplaced_keys = misplaced.map(|entry| entry.key.to_owned()).collect();
        Ok(policy)
    }

    /// Whether a group would do as a key, which the file does not set, and nothing uses the group.
    fn was_meant_as_key(&self, group: &Entry, file: &TomlFile) -> bool {
        let name = group.key.to_ascii_lowercase().replace('-', "_");
        if !Self::is_like_a_key(&name) || file.entry(&name).is_some() {
            return false;
        }
        let value = toml::Value::from(group.value.as_str().unwrap_or_default());
        let fits = toml::Table::from_iter([(name, value)])
            .try_into::<Self>()
            .is_ok();
        let mut selections = self
            .selections()
            .into_iter()
            .map(|(_, selection)| selection);
        let uses_it = |selection: &Selection| {
            selection
                .groups()
                .any(|it| it.eq_ignore_ascii_case(group.key))
        };
        fits && !selections.any(uses_it) && !self.expect.iter().any(|line| uses_it(&line.selection))
    }

    /// A group can be used before the line that defines it, so this comes last.
    fn check_references(&self, file: &TomlFile) -> Result<()> {
        let mut nesting = self.groups.nesting_check();
        for entry in file.entries_in("groups") {
            nesting
                .check(&entry.key.to_ascii_lowercase())
                .with_context(|| file.place(&entry))?;
        }

        let mut selections = Vec::from_iter(file.entry("allow").zip(Some(&self.allow)));
        selections.extend(file.entry("default").zip(self.default.as_ref()));
        let expected = self.expect.iter().map(|line| &line.selection);
        selections.extend(file.entries_in("expect").zip(expected));
        for (entry, selection) in selections {
            for name in selection.groups() {
                self.groups.get(name).with_context(|| file.place(&entry))?;
            }
        }

        if let Some(entry) = file.entry("allow")
            && self.groups.depends_on_gpus(&self.allow)
        {
            bail!(
                "{}: near=gpus depends on the container, which must not shape the policy; use it \
                 in \"default\", or name a GPU's address",
                file.place(&entry)
            );
        }
        Ok(())
    }
}

/// TOML puts every line after a table's header into that table, where a key of the policy would
/// silently do nothing. So the keys are looked at before their values can fail.
fn check_tables(file: &TomlFile) -> Result<()> {
    for (name, form) in TABLES {
        if let Some(entry) = file.entry(name).filter(|entry| !entry.value.is_table()) {
            let place = file.place(&entry);
            bail!("{place}: must be a table: write [{name}], then lines of {form}");
        }
    }
    check_expanded_size(file)?;
    let mut names = HashSet::new();
    for entry in file.entries_in("groups") {
        check_group_name(&entry, &mut names).with_context(|| file.place(&entry))?;
    }
    for entry in file.entries_in("expect") {
        check_expected(entry.key).with_context(|| file.place(&entry))?;
    }
    Ok(())
}

/// A range of a few bytes stands for thousands of terms, so they are counted before any is kept.
fn check_expanded_size(file: &TomlFile) -> Result<()> {
    let mut count = 0;
    for entry in file.entries_in("groups").chain(file.entries_in("expect")) {
        let text = entry.value.as_str().unwrap_or(entry.key);
        if text.contains(['[', '{'])
            && let Ok(Some(selection)) = Selection::parse(text)
        {
            count += selection.parts().count();
        }
        ensure!(
            count <= input_limits::POLICY_TERMS,
            "{}: the policy's ranges and braces pass the limit of {} terms in all; use globs",
            file.place(&entry),
            input_limits::POLICY_TERMS
        );
    }
    Ok(())
}

fn check_group_name(entry: &Entry, earlier_names: &mut HashSet<String>) -> Result<()> {
    let name = entry.key.to_ascii_lowercase();
    let is_misplaced_key = match (name.as_str(), entry.value.as_str()) {
        // This is also a natural name for a group of devices.
        ("management", word) => word.is_some_and(|word| one_of::<Management>(word).is_ok()),
        (name, Some(_)) if KEYS_THAT_MAY_BE_GROUPS.contains(&name) => false,
        (name, _) => keys_of::<Policy>().contains(&name),
    };
    ensure!(
        !is_misplaced_key,
        "this is a key of the policy, not a group; move it above [groups]"
    );
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    ensure!(
        !name.is_empty() && name.chars().all(is_plain),
        "a group's name takes letters, digits, '-', '_' and '.'"
    );
    ensure!(
        earlier_names.insert(name),
        "another group has this name; letter case makes no difference"
    );
    Ok(())
}

fn check_expected(key: &str) -> Result<()> {
    ensure!(
        !Policy::is_like_a_key(key),
        "this is a key of the policy, not a selection; move it above [expect]"
    );
    expected_selection(key).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Policy> {
        Policy::parse(text, Path::new("FILE"))
    }

    #[test]
    fn each_spelling_gives_the_same_policy() {
        for (plain, other) in [
            (
                "",
                "allow = 'all'\ngrant = 'auto'\nmemlock = 'keep'\nlog_level = 'warning'",
            ),
            ("grant = false", "\"grant\" = 'false'"),
            ("require = ['gid', 'active']", "require = 'ACTIVE, gid'"),
            (
                "require = 'ready'",
                "require = ['device,active', 'gid', 'library', 'memlock']",
            ),
            ("memlock = '1GiB'", "memlock = ' 1024 m'"),
            ("[groups]\na = '0'", "groups = { A = '0' }"),
            ("[expect]\nall = 16", "expect.all = 0x10"),
        ] {
            assert_eq!(parse(plain).unwrap(), parse(other).unwrap(), "{other}");
            assert_eq!(parse(plain).unwrap() == Policy::default(), plain.is_empty());
        }
    }

    #[test]
    fn an_error_names_its_line_its_key_and_its_cause() {
        for (text, line, key, cause) in [
            (
                "\nalow = '0'",
                2,
                "alow",
                "unknown key (did you mean \"allow\"?)",
            ),
            ("[group]\na = '0'", 1, "group", "(did you mean \"groups\"?)"),
            (
                "grant = true\nallow = 0",
                2,
                "allow",
                "a selection in quotes",
            ),
            ("[allow]\na = 0", 1, "allow", "a selection in quotes"),
            ("allow.a = 0", 1, "allow", "a selection in quotes"),
            ("allow = ''", 1, "allow", "is empty"),
            (
                "allow = 'allocated'",
                1,
                "allow",
                "must not shape the policy",
            ),
            (
                "allow = '@a'\n[groups]\na = 'near=gpus'",
                1,
                "allow",
                "depends on the container",
            ),
            ("\ndefault = '@a'", 2, "default", "unknown group"),
            (
                "require = [\n'gid',\n'gdi']",
                1,
                "require",
                "(did you mean \"gid\"?)",
            ),
            ("grant = 1", 1, "grant", "true, false or \"auto\""),
            (
                "management = true",
                1,
                "management",
                "one of \"never\", \"privileged\"",
            ),
            ("memlock = 64", 1, "memlock", "a size with its unit"),
            ("runtime = 'bin/runc'", 1, "runtime", "absolute path"),
            ("log_file = 1979-05-27", 1, "log_file", "absolute path"),
            ("groups = 'a'", 1, "groups", "must be a table"),
            ("[groups]\na = '0'\nb = 1", 3, "b", "a selection in quotes"),
            (
                "groups = { a = '0', b = 1 }",
                1,
                "b",
                "a selection in quotes",
            ),
            (
                "[groups]\nA = '0'\na = '1'",
                3,
                "a",
                "another group has this name",
            ),
            ("[groups]\nA = '@a'", 2, "A", "refers to itself"),
            (
                "[groups]\ngrant = false",
                2,
                "grant",
                "move it above [groups]",
            ),
            ("[expect]\nall = -1", 2, "all", "a number of devices"),
            (
                "[expect]\nall = 1\n'lnk=ib' = 1",
                3,
                "lnk=ib",
                "unknown property",
            ),
            ("[expect]\nall = 1\n'@a' = 1", 3, "@a", "unknown group"),
        ] {
            let error = format!("{:#}", parse(text).unwrap_err());
            let place = format!("FILE, line {line}: key \"{key}\": ");
            assert!(
                error.starts_with(&place) && error.contains(cause),
                "{text}: {error}"
            );
        }
    }
}
