//! What can still be told from a policy that has an error: whom it might have applied to, which
//! runtime it names, and where it wants the error logged.

use super::choices::{Grant, WrappedProgram};
use super::keys::Policy;
use crate::start::selection::Selection;

impl Policy {
    /// Takes each line by itself, since one open bracket can hide all that follows from a TOML
    /// parser. The result serves no container.
    pub(crate) fn salvage(text: &str) -> Self {
        let mut policy = Self::default();
        let mut is_in_groups = false;
        for line in text.split(['\n', '\r']) {
            let before_comment = line.split('#').next().unwrap_or_default();
            match before_comment.split_once(['=', ':']) {
                Some((key, _)) if !is_in_groups => policy.salvage_line(&bare_word(key), line),
                None if before_comment.contains('[') => {
                    is_in_groups = bare_word(before_comment) == "groups";
                }
                _ => {}
            }
        }
        policy.runtime = salvage_runtime(text);
        policy
    }

    fn salvage_line(&mut self, key: &str, line: &str) {
        // A value that is not understood might have been the one that reaches furthest.
        if key == "default" || has_appended("default", line) {
            self.default = Some(Selection::all());
        }
        match (key, toml::from_str::<Self>(line)) {
            ("grant", Ok(alone)) => self.grant = alone.grant,
            ("grant", Err(_)) => self.grant = Grant::Always,
            ("log_file", Ok(alone)) => self.log_file = alone.log_file,
            ("log_level", Ok(alone)) => self.log_level = alone.log_level,
            _ => {}
        }
    }
}

/// The runtime may be a sandbox, so any line that might name one counts, even in the wrong table.
fn salvage_runtime(text: &str) -> WrappedProgram {
    let mut found = WrappedProgram::Usual;
    for line in text
        .split(['\n', '\r'])
        .filter(|line| might_name_runtime(line))
    {
        let alone: Policy = toml::from_str(line).unwrap_or_default();
        let contradicts = found != WrappedProgram::Usual && found != alone.runtime;
        if alone.runtime == WrappedProgram::Usual || contradicts {
            return WrappedProgram::Unclear;
        }
        found = alone.runtime;
    }
    found
}

fn might_name_runtime(line: &str) -> bool {
    let setting = line.split('#').next().unwrap_or_default().trim();
    let (key, value) = setting.split_once(['=', ':', ' ']).unwrap_or_default();
    let key = bare_word(key);
    let is_like_it = key.len() < 12 && strsim::osa_distance(&key, "runtime") <= 2;
    (is_like_it && !bare_word(value).is_empty()) || has_appended("runtime", line)
}

/// `echo … >>FILE` continues the last line of a file that lacks its newline.
fn has_appended(key: &str, line: &str) -> bool {
    let before_comment = line.split('#').next().unwrap_or_default();
    let (_, value) = before_comment.split_once('=').unwrap_or_default();
    value.replace(' ', "").contains(&format!("{key}="))
}

/// A key as its writer meant it, whatever its case, its quotes and the bytes around it.
fn bare_word(text: &str) -> String {
    let mut word = text.to_ascii_lowercase();
    word.retain(|c| c.is_ascii_alphanumeric() || c == '_');
    word
}
