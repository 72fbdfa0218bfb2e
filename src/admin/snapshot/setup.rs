//! What a snapshot records of how rdma-hook is set up on its host.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::anyhow;
use serde_json::{Value, json};

use super::format::LONGEST_LINE;
use super::guids::GuidReplacements;
use crate::host::Host;
use crate::policy::{
    Grant, HasDefault, LoadedPolicy, Policy, PolicyFault, UNLIMITED, WrappedProgram,
};
use crate::selection::Part;

pub(crate) struct Snapshot {
    pub host: Host,
    pub setup: Setup,
}

/// All is empty in a snapshot that does not tell.
#[derive(Default)]
pub(crate) struct Setup {
    /// Of rdma-hook.
    pub version: Option<String>,
    /// For each check of `doctor`'s that needs the live host, whether it has found a problem.
    pub checks: BTreeMap<String, bool>,
    /// Each key with its value, as TOML writes them. How the file is laid out makes no difference.
    pub policy_lines: BTreeMap<String, String>,
}

impl Setup {
    /// A policy is left out if it would give a GUID away, or has a line that is too long to read back.
    pub(crate) fn record_policy(&mut self, policy: &Policy, guids: &GuidReplacements) {
        let lines = lines_of(policy);
        let is_fit = |text: &String| text.len() < LONGEST_LINE / 8 && guids.in_name(text) == *text;
        let gives_guid_away = guids.replaces_any() && has_guid(policy);
        if !gives_guid_away && lines.keys().chain(lines.values()).all(is_fit) {
            self.policy_lines = lines;
        }
    }

    /// `None` if none is recorded.
    pub(crate) fn policy(&self) -> Option<LoadedPolicy> {
        let lines = self.policy_lines.iter();
        let text = String::from_iter(lines.map(|(key, value)| format!("{key} = {value}\n")));
        let parsed = match self.checks.get("config") {
            Some(true) => Err(anyhow!("the policy of the snapshot's host has an error")),
            _ if text.is_empty() => return None,
            _ => Policy::parse(&text, Path::new("the snapshot's policy")),
        };
        Some(match parsed {
            Ok(policy) => LoadedPolicy {
                policy,
                fault: None,
            },
            Err(error) => LoadedPolicy {
                policy: Policy::default(),
                fault: Some(PolicyFault {
                    error,
                    has_default: HasDefault::Perhaps,
                }),
            },
        })
    }
}

fn has_guid(policy: &Policy) -> bool {
    let selections = policy.selections().into_iter().map(|(_, it)| it);
    let expected = policy.expect.iter().map(|line| &line.selection);
    let mut parts = selections.chain(expected).flat_map(|it| it.parts());
    parts.any(|part| matches!(part, Part::Guid(_)))
}

/// These values are written alike in JSON and in TOML.
fn lines_of(policy: &Policy) -> BTreeMap<String, String> {
    // With each field named, the compiler points here once there is a new key.
    let Policy {
        allow,
        default,
        require,
        enforce,
        grant,
        management,
        on_unavailable,
        memlock,
        runtime,
        log_file,
        log_level,
        expect,
        groups,
        misplaced_keys: _,
    } = policy;
    let grant = match grant {
        Grant::Never => json!(false),
        Grant::Auto => json!("auto"),
        Grant::Always => json!(true),
    };
    let memlock = match *memlock {
        None => "keep".to_owned(),
        Some(UNLIMITED) => "unlimited".to_owned(),
        Some(bytes) => format!("{bytes}B"),
    };
    let runtime = match runtime {
        WrappedProgram::Named(name) => Some(name),
        WrappedProgram::Usual | WrappedProgram::Unclear => None,
    };
    let plain = [
        ("allow", json!(allow.to_string())),
        ("default", json!(default.as_ref().map(ToString::to_string))),
        ("require", json!(require)),
        ("enforce", json!(enforce)),
        ("grant", grant),
        ("management", json!(management)),
        ("on_unavailable", json!(on_unavailable)),
        ("memlock", json!(memlock)),
        ("runtime", json!(runtime)),
        (
            "log_file",
            json!(log_file.as_deref().map(Path::to_string_lossy)),
        ),
        ("log_level", json!(log_level.as_str().to_ascii_lowercase())),
    ];
    let mut lines = BTreeMap::new();
    for (key, value) in plain.into_iter().filter(|(_, value)| !value.is_null()) {
        lines.insert(key.to_owned(), value.to_string());
    }
    for (name, selection) in groups.iter() {
        lines.insert(
            format!("groups.{}", Value::from(name)),
            Value::from(selection.to_string()).to_string(),
        );
    }
    for line in expect {
        lines.insert(
            format!("expect.{}", Value::from(line.selection.to_string())),
            line.least.to_string(),
        );
    }
    lines
}
