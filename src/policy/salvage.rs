//! The little that must be told from a policy that has an error: whether it may have a default, which
//! runtime it names, and where it wants the error logged.

use toml::de::DeTable;

use super::choices::{Grant, WrappedProgram};
use super::keys::Policy;
use crate::vocabulary::keys_of;

/// What a file with a fault says of the key `default`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum HasDefault {
    No,
    Perhaps,
    Yes,
}

/// Only valid TOML, with no key that is unknown, can rule a default out. An `allow` reaches the same
/// containers as a default, if they have a device.
pub(crate) fn has_default(text: &str) -> HasDefault {
    let Ok(table) = DeTable::parse(text) else {
        let mentions_it = settings_in(text).any(|setting| bare_word(setting).contains("default"));
        return if mentions_it {
            HasDefault::Yes
        } else {
            HasDefault::Perhaps
        };
    };
    let table = table.get_ref();
    let expected = table.get("expect").and_then(|it| it.get_ref().as_table());
    let groups = table.get("groups").and_then(|it| it.get_ref().as_table());
    let has_group_named_default =
        groups.is_some_and(|it| it.keys().any(|key| bare_word(key.get_ref()) == "default"));
    let mut keys = table
        .keys()
        .chain(expected.into_iter().flat_map(|it| it.keys()));
    if keys.any(|key| bare_word(key.get_ref()) == "default") {
        HasDefault::Yes
    } else if !has_group_named_default
        && !table.contains_key("allow")
        && table
            .keys()
            .all(|key| keys_of::<Policy>().contains(&key.get_ref().as_ref()))
    {
        HasDefault::No
    } else {
        HasDefault::Perhaps
    }
}

impl Policy {
    /// Takes each line by itself, since one open bracket can hide all that follows from a TOML
    /// parser. The result serves no container.
    pub(crate) fn salvage(text: &str) -> Self {
        let mut policy = Self::default();
        for line in text.split(['\n', '\r']) {
            let key = bare_word(line.split(['=', ':', '#']).next().unwrap_or_default());
            let alone = || toml::from_str::<Self>(line).ok();
            match key.as_str() {
                // A value that is not understood might have been the one that reaches furthest.
                "grant" => policy.grant = alone().map_or(Grant::Always, |it| it.grant),
                "log_file" => policy.log_file = alone().and_then(|it| it.log_file),
                "log_level" => policy.log_level = alone().unwrap_or_default().log_level,
                _ => {}
            }
            if might_name_runtime(line) {
                policy.runtime = agreed(policy.runtime, alone().unwrap_or_default().runtime);
            }
        }
        policy
    }
}

/// The runtime may be a sandbox, so any line that might name one counts, even in the wrong table.
fn might_name_runtime(line: &str) -> bool {
    let setting = settings_in(line).next().unwrap_or_default().trim();
    let (key, value) = setting.split_once(['=', ':', ' ']).unwrap_or_default();
    let key = bare_word(key);
    let is_like_it = key.len() < 12 && strsim::osa_distance(&key, "runtime") <= 2;
    // `echo … >>FILE` continues the last line of a file that lacks its newline.
    (is_like_it && !bare_word(value).is_empty()) || value.replace(' ', "").contains("runtime=")
}

fn agreed(so_far: WrappedProgram, named: WrappedProgram) -> WrappedProgram {
    let fits = so_far == WrappedProgram::Usual || so_far == named;
    if fits && named != WrappedProgram::Usual {
        named
    } else {
        WrappedProgram::Unclear
    }
}

/// Each line, without its comment.
fn settings_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\n', '\r'])
        .filter_map(|line| line.split('#').next())
}

/// A key as its writer meant it, whatever its case, its quotes and the bytes around it.
fn bare_word(text: &str) -> String {
    let mut word = text.to_ascii_lowercase();
    word.retain(|c| c.is_ascii_alphanumeric() || c == '_');
    word
}
