//! A plan as edits to an OCI config. The config is handled as plain JSON, so every field that we do not know stays.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use oci_spec::runtime::{HookBuilder, LinuxDeviceBuilder, LinuxDeviceCgroupBuilder, LinuxDeviceType};
use serde_json::{Value, json, to_value};

use crate::model::{NODE_DIR, Node, Passed};
use crate::plan::{Bind, Expectation, Plan};
use crate::request::{GIVEN_DEVICES, Scope};

/// Without an `env` a hook inherits one, and Go programs drop an empty list. The hook reads none of it.
pub const HOOK_ENVIRONMENT: &str = "RDMA_HOOK=1";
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
            Ok(absolute.to_str().with_context(|| format!("the path {} is not UTF-8", path.display()))?.to_owned())
        };
        Ok(Self { path: text(program)?, config: config.map(text).transpose()? })
    }

    pub fn args<'a>(&self, flags: &[&str], binds: impl IntoIterator<Item = &'a Bind>) -> Vec<String> {
        let config = self.config.iter().flat_map(|path| ["--config", path]);
        let start = ["rdma-hook", "finish"].iter().chain(flags).copied().chain(config).map(str::to_owned);
        start.chain(binds.into_iter().map(|bind| Expectation::of(bind).to_string())).collect()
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
    let mut config: Value = serde_json::from_slice(original.strip_prefix("\u{feff}".as_bytes()).unwrap_or(original))?;

    // Where the host's directory is mounted in, a runtime that made a node there would be writing to the host.
    let is_missing = |bind: &&Bind| {
        !passed.whole_directory && !passed.names(&Node { number: Some(bind.number), ..Node::named(&bind.name) })
    };
    let missing: Vec<_> = plan.binds.iter().filter(is_missing).collect();
    if !missing.is_empty() {
        let paths: BTreeSet<_> = missing.iter().map(|bind| format!("{NODE_DIR}/{}", bind.name)).collect();
        let devices = list_at(&mut config, &["linux", "devices"])?;
        devices.retain(|device| device.get("path").and_then(Value::as_str).is_none_or(|path| !paths.contains(path)));
        for bind in missing {
            let device =
                LinuxDeviceBuilder::default().path(format!("{NODE_DIR}/{}", bind.name)).typ(LinuxDeviceType::C);
            devices.push(to_value(
                device.major(bind.number.major).minor(bind.number.minor).file_mode(PLACEHOLDER_MODE).build()?,
            )?);
        }
    }
    for number in plan.numbers_to_grant().into_iter().filter(|_| with_rules) {
        let rule = LinuxDeviceCgroupBuilder::default().allow(true).typ(LinuxDeviceType::C).access("rw");
        list_at(&mut config, &["linux", "resources", "devices"])?
            .push(to_value(rule.major(number.major).minor(number.minor).build()?)?);
    }

    let assignment = format!("{GIVEN_DEVICES}=");
    let environment = list_at(&mut config, &["process", "env"])?;
    environment.retain(|entry| !entry.as_str().is_some_and(|entry| entry.starts_with(&assignment)));
    environment.push((assignment + &plan.given.join(",")).into());

    let flags: &[&str] = if scope == Scope::Mellanox { &["--only", "--mellanox"] } else { &["--only"] };
    let hook = HookBuilder::default()
        .path(&finish.path)
        .args(finish.args(flags, &plan.binds))
        .env([HOOK_ENVIRONMENT.to_owned()]);
    let hooks = list_at(&mut config, &["hooks", "createRuntime"])?;
    // A bundle can be run again, and then holds the hook from the last time.
    let ours = [json!("rdma-hook"), json!("finish"), json!("--only")];
    hooks.retain(|hook| !hook.get("args").and_then(Value::as_array).is_some_and(|args| args.starts_with(&ours)));
    hooks.push(to_value(hook.build()?)?);

    Ok(serde_json::to_vec(&config)?)
}

/// The list at `path`, made if it is missing or `null`.
fn list_at<'a>(config: &'a mut Value, path: &[&str]) -> Result<&'a mut Vec<Value>> {
    let misshapen = || format!("{} is not a list", path.join("."));
    let mut value = config;
    for key in path {
        if value.is_null() {
            *value = json!({});
        }
        value = value.as_object_mut().with_context(misshapen)?.entry(*key).or_insert(Value::Null);
    }
    if value.is_null() {
        *value = json!([]);
    }
    value.as_array_mut().with_context(misshapen)
}
