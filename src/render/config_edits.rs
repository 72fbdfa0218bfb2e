//! A plan as edits to an OCI config. The config is handled as plain JSON, so every field that we do not know stays.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result};
use oci_spec::runtime::{
    HookBuilder, LinuxDeviceBuilder, LinuxDeviceCgroupBuilder, LinuxDeviceType,
};
use serde_json::{Value, json, to_value};

use crate::model::{DeviceNumber, NODE_DIR, Passed};
use crate::plan::{Bind, Expectation, Plan};
use crate::request::{GIVEN_DEVICES, Scope};

const DEVICES: &[&str] = &["linux", "devices"];
const RULES: &[&str] = &["linux", "resources", "devices"];
const ENVIRONMENT: &[&str] = &["process", "env"];
const HOOKS: &[&str] = &["hooks", "createRuntime"];
/// The nodes and rules that were added, kept as the `env` of the `finish` hook: without one it would inherit one.
const ADDED: &str = "RDMA_HOOK_ADDED=";
/// The runtime's own node stays closed to others; `finish` puts the host's, with the host's mode, in its place.
pub const PLACEHOLDER_MODE: u32 = 0o600;

/// The call of `finish`. A config can say neither "symlink" nor "hide", so that hook does both.
pub struct FinishHook {
    pub path: String,
    pub config: Option<String>,
}

impl FinishHook {
    pub fn new(program: &Path, config: Option<&Path>) -> Result<Self> {
        let text = |path: &Path| -> Result<String> {
            let absolute = std::path::absolute(path)?;
            Ok(absolute
                .to_str()
                .with_context(|| format!("the path {} is not UTF-8", path.display()))?
                .to_owned())
        };
        Ok(Self {
            path: text(program)?,
            config: config.map(text).transpose()?,
        })
    }

    pub fn args<'a>(
        &self,
        flags: &[&str],
        binds: impl IntoIterator<Item = &'a Bind>,
    ) -> Vec<String> {
        let config = self.config.iter().flat_map(|path| ["--config", path]);
        let start = ["rdma-hook", "finish"]
            .iter()
            .chain(flags)
            .copied()
            .chain(config)
            .map(str::to_owned);
        start
            .chain(
                binds
                    .into_iter()
                    .map(|bind| Expectation::of(bind).to_string()),
            )
            .collect()
    }
}

/// `with_rules` is false for a rootless runtime, which cannot set cgroup rules and needs none.
pub fn apply(
    original: &[u8],
    plan: &Plan,
    scope: Scope,
    passed: &Passed,
    with_rules: bool,
    finish: &FinishHook,
) -> Result<Vec<u8>> {
    let mut config: Value = serde_json::from_slice(
        original
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(original),
    )?;
    let mut added = Vec::new();

    // Where the host's directory is mounted in, a runtime that made a node there would be writing to the host.
    for bind in plan
        .binds
        .iter()
        .filter(|bind| !passed.whole_directory && !passed.named.contains_key(&bind.name))
    {
        let DeviceNumber { major, minor } = bind.number;
        let device = LinuxDeviceBuilder::default()
            .path(format!("{NODE_DIR}/{}", bind.name))
            .typ(LinuxDeviceType::C);
        list_at(&mut config, DEVICES)?.push(to_value(
            device
                .major(major)
                .minor(minor)
                .file_mode(PLACEHOLDER_MODE)
                .build()?,
        )?);
        added.push(bind.name.clone());
    }
    for number in plan.numbers_to_grant().into_iter().filter(|_| with_rules) {
        let rule = LinuxDeviceCgroupBuilder::default()
            .allow(true)
            .typ(LinuxDeviceType::C)
            .access("rw");
        list_at(&mut config, RULES)?.push(to_value(
            rule.major(number.major).minor(number.minor).build()?,
        )?);
        added.push(number.to_string());
    }
    let environment = list_at(&mut config, ENVIRONMENT)?;
    environment.retain(|entry| !sets_given_devices(entry));
    environment.push(format!("{GIVEN_DEVICES}={}", plan.given.join(",")).into());

    let flags: &[&str] = if scope == Scope::Mellanox {
        &["--only", "--mellanox"]
    } else {
        &["--only"]
    };
    let hook = HookBuilder::default()
        .path(&finish.path)
        .args(finish.args(flags, &plan.binds));
    list_at(&mut config, HOOKS)?.push(to_value(
        hook.env([format!("{ADDED}{}", added.join(","))]).build()?,
    )?);
    Ok(serde_json::to_vec(&config)?)
}

/// The config without what `apply` added, or `None` if it has no such edits. A bundle can be run again, and what
/// the hook gave it the last time must not count as passed by the runtime.
pub fn undo(config: &[u8]) -> Option<Vec<u8>> {
    if !String::from_utf8_lossy(config).contains(ADDED) {
        return None;
    }
    let mut config: Value = serde_json::from_slice(config).ok()?;
    let added_by = |hook: &Value| {
        Some(
            hook.pointer("/env/0")?
                .as_str()?
                .strip_prefix(ADDED)?
                .to_owned(),
        )
    };
    let hooks = list_at(&mut config, HOOKS).ok()?;
    let added = added_by(&hooks.remove(hooks.iter().position(|hook| added_by(hook).is_some())?))?;
    let added: HashSet<_> = added.split(',').collect();

    let node_of = |device: &Value| {
        Some(
            device
                .get("path")?
                .as_str()?
                .strip_prefix(NODE_DIR)?
                .trim_start_matches('/')
                .to_owned(),
        )
    };
    let number_of = |rule: &Value| {
        let allows = rule.get("allow")?.as_bool()?
            && rule.get("type")? == "c"
            && rule.get("access")? == "rw";
        allows.then_some(format!("{}:{}", rule.get("major")?, rule.get("minor")?))
    };
    let mut remove = |path: &[&str], is_ours: &dyn Fn(&Value) -> bool| {
        let list = config
            .pointer_mut(&format!("/{}", path.join("/")))
            .and_then(Value::as_array_mut);
        list.into_iter()
            .for_each(|list| list.retain(|entry| !is_ours(entry)));
    };
    remove(DEVICES, &|device| {
        node_of(device).is_some_and(|node| added.contains(node.as_str()))
    });
    remove(RULES, &|rule| {
        number_of(rule).is_some_and(|number| added.contains(number.as_str()))
    });
    remove(ENVIRONMENT, &sets_given_devices);
    serde_json::to_vec(&config).ok()
}

fn sets_given_devices(entry: &Value) -> bool {
    entry
        .as_str()
        .and_then(|entry| entry.split_once('='))
        .is_some_and(|(name, _)| name == GIVEN_DEVICES)
}

/// The list at `path`, made if it is missing or `null`.
fn list_at<'a>(config: &'a mut Value, path: &[&str]) -> Result<&'a mut Vec<Value>> {
    let misshapen = || format!("{} is not a list", path.join("."));
    let mut value = config;
    for key in path {
        if value.is_null() {
            *value = json!({});
        }
        value = value
            .as_object_mut()
            .with_context(misshapen)?
            .entry(*key)
            .or_insert(Value::Null);
    }
    if value.is_null() {
        *value = json!([]);
    }
    value.as_array_mut().with_context(misshapen)
}
