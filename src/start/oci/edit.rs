//! Writing edits into an OCI config, and taking them out again. The config is handled as plain
//! JSON, so every field that we do not know stays.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::config::node_name;
use super::hooks::ADDED;
use super::json;
use super::process::RLIMIT_MEMLOCK;
use crate::check::step::{AS_START_HOOK, BEFORE_COMMAND, STEP_PROGRAM};
use crate::host::DeviceNumber;
use crate::process::Rlimit;
use crate::start::request::StepCaller;
use crate::start::view::{Edits, FinishCall, NewNode};
use crate::variables::ANSWERS;

const DEVICES: &str = "/linux/devices";
const RULES: &str = "/linux/resources/devices";
const ENVIRONMENT: &str = "/process/env";
const COMMAND: &str = "/process/args";
const RLIMITS: &str = "/process/rlimits";
const HOOKS: &str = "/hooks/createRuntime";
const START_HOOKS: &str = "/hooks/startContainer";
/// Among the things added, this stands for the step's hook.
const START_HOOK: &str = "start-hook";
/// Among the things added, this starts the limit that was replaced: `SOFT/HARD`, or nothing.
const MEMLOCK_WAS: &str = "memlock=";

pub(crate) fn apply_edits(original: &[u8], edits: &Edits) -> Result<Vec<u8>> {
    let mut config: Value = json::parse_object(original)?;
    let mut added = Vec::new();
    for node in &edits.nodes {
        list_at(&mut config, DEVICES)?.push(device_entry(node));
        added.push(node.name.clone());
    }
    for &number in &edits.rules {
        list_at(&mut config, RULES)?.push(rule_entry(number));
        added.push(number.to_string());
    }
    for (name, value) in &edits.variables {
        let environment = list_at(&mut config, ENVIRONMENT)?;
        environment.retain(|entry| !sets_variable(entry, name));
        environment.push(format!("{name}={value}").into());
    }
    if let Some(limit) = edits.memlock {
        let was = replace_memlock(list_at(&mut config, RLIMITS)?, Some(limit));
        added.push(format!("{MEMLOCK_WAS}{}", was.unwrap_or_default()));
    }
    if edits.step == Some(StepCaller::StartHook) {
        // Without an `env`, it has the container's variables.
        let hook = json!({ "path": STEP_PROGRAM, "args": AS_START_HOOK });
        list_at(&mut config, START_HOOKS)?.push(hook);
        added.push(START_HOOK.to_owned());
    } else if edits.step == Some(StepCaller::Command) {
        list_at(&mut config, COMMAND)?.splice(..0, BEFORE_COMMAND.map(Value::from));
    }
    if let Some(finish) = &edits.finish {
        list_at(&mut config, HOOKS)?.push(hook_entry(finish, &added));
    }
    Ok(json::write(&config))
}

/// The config without what `apply_edits` added, or `None` if it has no such edits.
pub(crate) fn undo_edits(config: &[u8]) -> Option<Vec<u8>> {
    if !String::from_utf8_lossy(config).contains(ADDED) {
        return None;
    }
    let mut config: Value = json::parse_object(config).ok()?;
    let hooks = list_at(&mut config, HOOKS).ok()?;
    let finish = hooks.remove(hooks.iter().position(|hook| added_by(hook).is_some())?);
    let added: HashSet<_> = added_by(&finish)?.split(',').map(str::to_owned).collect();

    remove_from(&mut config, DEVICES, |device| {
        name_of_device(device).is_some_and(|name| added.contains(&name))
    });
    remove_from(&mut config, RULES, |rule| {
        number_of_rule(rule).is_some_and(|number| added.contains(&number))
    });
    remove_from(&mut config, ENVIRONMENT, is_answer);
    remove_from(&mut config, START_HOOKS, |hook| {
        added.contains(START_HOOK) && hook.get("path").is_some_and(|path| path == STEP_PROGRAM)
    });
    if let Some(Value::Array(command)) = config.pointer_mut(COMMAND)
        && command.starts_with(&BEFORE_COMMAND.map(Value::from))
    {
        command.drain(..BEFORE_COMMAND.len());
    }
    if let Some(was) = added.iter().find_map(|it| it.strip_prefix(MEMLOCK_WAS)) {
        replace_memlock(list_at(&mut config, RLIMITS).ok()?, parse_limit(was));
    }
    Some(json::write(&config))
}

/// The config without any value of the variables that the hook sets.
pub(crate) fn without_answers(config: &[u8]) -> Result<Vec<u8>> {
    let mut config: Value = json::parse_object(config)?;
    remove_from(&mut config, ENVIRONMENT, is_answer);
    Ok(json::write(&config))
}

pub(super) fn is_answer(entry: &Value) -> bool {
    ANSWERS.iter().any(|name| sets_variable(entry, name))
}

/// Returns the limit that was there, as `SOFT/HARD`.
pub(super) fn replace_memlock(rlimits: &mut Vec<Value>, new: Option<Rlimit>) -> Option<String> {
    let is_memlock = |entry: &Value| entry.get("type").is_some_and(|it| it == RLIMIT_MEMLOCK);
    let was = rlimits
        .iter()
        .rfind(|entry| is_memlock(entry))
        .map(|entry| {
            let [soft, hard] = ["soft", "hard"].map(|key| entry.get(key).and_then(Value::as_u64));
            format!("{}/{}", soft.unwrap_or(0), hard.unwrap_or(0))
        });
    rlimits.retain(|entry| !is_memlock(entry));
    if let Some(Rlimit { soft, hard }) = new {
        rlimits.push(json!({ "type": RLIMIT_MEMLOCK, "soft": soft, "hard": hard }));
    }
    was
}

fn parse_limit(text: &str) -> Option<Rlimit> {
    let (soft, hard) = text.split_once('/')?;
    Some(Rlimit {
        soft: soft.parse().ok()?,
        hard: hard.parse().ok()?,
    })
}

fn device_entry(node: &NewNode) -> Value {
    let DeviceNumber { major, minor } = node.number;
    json!({ "path": node.path(), "type": "c", "major": major, "minor": minor, "fileMode": NewNode::MODE })
}

pub(super) fn rule_entry(DeviceNumber { major, minor }: DeviceNumber) -> Value {
    json!({ "allow": true, "type": "c", "major": major, "minor": minor, "access": "rw" })
}

fn hook_entry(finish: &FinishCall, added: &[String]) -> Value {
    let record = format!("{ADDED}{}", added.join(","));
    json!({ "path": finish.program, "args": finish.args, "env": [record] })
}

fn added_by(hook: &Value) -> Option<&str> {
    hook.pointer("/env/0")?.as_str()?.strip_prefix(ADDED)
}

fn name_of_device(device: &Value) -> Option<String> {
    node_name(Path::new(device.get("path")?.as_str()?))
}

/// `231:192`, if the rule is of the kind that `rule_entry` makes.
fn number_of_rule(rule: &Value) -> Option<String> {
    let is_our_kind =
        rule.get("allow")? == true && rule.get("type")? == "c" && rule.get("access")? == "rw";
    is_our_kind.then_some(format!("{}:{}", rule.get("major")?, rule.get("minor")?))
}

fn sets_variable(entry: &Value, name: &str) -> bool {
    let assignment = entry.as_str().and_then(|entry| entry.split_once('='));
    assignment.is_some_and(|(assigned, _)| assigned == name)
}

fn remove_from(config: &mut Value, pointer: &str, is_ours: impl Fn(&Value) -> bool) {
    if let Some(Value::Array(list)) = config.pointer_mut(pointer) {
        list.retain(|entry| !is_ours(entry));
    }
}

/// The list at a JSON pointer, made if it is missing or `null`.
pub(super) fn list_at<'a>(config: &'a mut Value, pointer: &str) -> Result<&'a mut Vec<Value>> {
    let mut value = config;
    for key in pointer.split('/').skip(1) {
        if value.is_null() {
            *value = json!({});
        }
        let object = value.as_object_mut().with_context(|| not_a_list(pointer))?;
        value = object.entry(key).or_insert(Value::Null);
    }
    if value.is_null() {
        *value = json!([]);
    }
    value.as_array_mut().with_context(|| not_a_list(pointer))
}

fn not_a_list(pointer: &str) -> String {
    format!(
        "{} is not a list",
        pointer.trim_start_matches('/').replace('/', ".")
    )
}
