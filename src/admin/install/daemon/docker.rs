//! Docker's `daemon.json`: the runtime `rdma`, and perhaps `default-runtime`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use jsonc_parser::json;
use serde_json::Value;

use super::edits::{Change, read_text};
use super::launcher::{Launch, is_wrapper};
use super::{Plan, Setting, json_text, launcher, nvidia};
use crate::start::limits;
use crate::start::process::OwnCall;

const NAME: &str = "rdma";
const DEFAULT: &str = "default-runtime";
const RUNTIMES: &str = "runtimes";

struct Config(Value);

impl Config {
    /// Docker takes an empty file too.
    fn parse(text: &str) -> Result<Self> {
        let json = text.trim_start_matches('\u{feff}').trim();
        let value: Value = serde_json::from_str(if json.is_empty() { "{}" } else { json })
            .context("it is not valid JSON")?;
        let runtimes = value.get(RUNTIMES).unwrap_or(&Value::Null);
        ensure!(
            value.is_object() && (runtimes.is_object() || runtimes.is_null()),
            "it and its \"runtimes\" must be JSON objects"
        );
        let tables = [&value, runtimes].into_iter().filter_map(Value::as_object);
        ensure!(
            tables.map(|table| table.len()).sum::<usize>() <= limits::DOCKER_KEYS,
            "it passes the limit of {} keys and runtimes",
            limits::DOCKER_KEYS
        );
        Ok(Self(value))
    }

    fn default_name(&self) -> &str {
        let name = self.0.get(DEFAULT).and_then(Value::as_str);
        name.filter(|name| !name.is_empty()).unwrap_or("runc")
    }

    fn runtimes(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.0
            .get(RUNTIMES)
            .and_then(Value::as_object)
            .into_iter()
            .flatten()
    }

    fn runtime(&self, name: &str) -> Option<&Value> {
        self.0.get(RUNTIMES)?.get(name)
    }

    fn path_of(&self, name: &str) -> Option<&str> {
        self.runtime(name)?.get("path")?.as_str()
    }

    /// The default runtime's program and arguments. Empty for Docker's own, or if it is ours.
    fn real_runtime(&self) -> Result<Vec<String>> {
        let name = self.default_name();
        let Some(path) = self.path_of(name) else {
            ensure!(
                matches!(name, "runc" | "io.containerd.runc.v2"),
                "its default runtime {name:?} has no \"path\", so the wrapper cannot run it; use \
                 CDI, or another default"
            );
            return Ok(Vec::new());
        };
        if is_wrapper(path) {
            return Ok(Vec::new());
        }
        let arguments = self
            .runtime(name)
            .and_then(|it| it.get("runtimeArgs")?.as_array());
        let arguments = arguments.into_iter().flatten().filter_map(Value::as_str);
        Ok([path]
            .into_iter()
            .chain(arguments)
            .map(str::to_owned)
            .collect())
    }
}

pub(crate) fn plan(path: &Path, call: &OwnCall, as_default: bool) -> Result<Plan> {
    let text = read_text(path)?.unwrap_or_default();
    plan_for(path, text, call, as_default)
        .with_context(|| format!("{} is left as it is", path.display()))
}

fn plan_for(path: &Path, mut text: String, call: &OwnCall, as_default: bool) -> Result<Plan> {
    let config = Config::parse(&text)?;
    if text.trim_start_matches('\u{feff}').trim().is_empty() {
        text = "{\n}\n".to_owned();
    }
    let is_installed = config.path_of(NAME).is_some_and(is_wrapper);
    if config.runtime(NAME).is_some() && !is_installed {
        bail!("it has another runtime called {NAME:?}; rename that");
    }
    let real = config.real_runtime()?;
    if let Some(program) = real.first().filter(|it| nvidia::is_its_runtime(it)) {
        return nvidia::plan_as_default(program, call);
    }

    let mut plan = Plan::default();
    let installed = config
        .path_of(NAME)
        .map(|program| Launch::of(program, path));
    let earlier = installed.clone().unwrap_or_default();
    let launch = Launch {
        policy_file: call.policy_file.clone().or(earlier.policy_file),
        real: if config.default_name() == NAME {
            earlier.real
        } else {
            real
        },
    };
    // An entry that is there may have arguments, and is kept unless it has to run something else.
    if installed.as_ref() != Some(&launch) {
        let (program, script) = launcher::for_launch(path, call, &launch)?;
        if config.path_of(NAME) != Some(&program) {
            text = json_text::set(&text, &[RUNTIMES, NAME], json!({ "path": program }))?;
        }
        plan.launcher = script;
    }
    if as_default {
        text = json_text::set(&text, &[DEFAULT], NAME.into())?;
    } else if config.default_name() != NAME {
        plan.remarks.push(format!(
            "Start a container with `--runtime {NAME}`, or install with --default."
        ));
    }
    let programs = config
        .runtimes()
        .filter_map(|(name, _)| config.path_of(name));
    plan.remarks.extend(nvidia::remark_on(programs, call));
    plan.config = Some(Change::to(path, Some(text))?);
    Ok(plan)
}

pub(crate) fn undo(now: &str, noted: Option<&Change>) -> Result<String> {
    let before = noted
        .and_then(|it| it.before.as_deref())
        .unwrap_or_default();
    let (config, earlier) = (Config::parse(now)?, Config::parse(before)?);
    let mut text = now.to_owned();
    if !config.path_of(NAME).is_some_and(is_wrapper) {
        return Ok(text);
    }
    if config.default_name() == NAME {
        text = match earlier
            .0
            .get(DEFAULT)
            .and_then(Value::as_str)
            .filter(|name| *name != NAME)
        {
            Some(name) => json_text::set(&text, &[DEFAULT], name.into())?,
            None => json_text::remove(&text, &[DEFAULT])?,
        };
    }
    if config.runtimes().count() == 1 && earlier.0.get(RUNTIMES).is_none() {
        json_text::remove(&text, &[RUNTIMES])
    } else {
        json_text::remove(&text, &[RUNTIMES, NAME])
    }
}

pub(crate) fn setting(path: &Path) -> Result<Setting> {
    let text = read_text(path)?.unwrap_or_default();
    let config = Config::parse(&text).with_context(|| path.display().to_string())?;
    let mut programs = config
        .runtimes()
        .filter_map(|(name, _)| config.path_of(name));
    let wrapper = programs.find(|program| program.contains("rdma-hook"));
    let default = config.path_of(config.default_name());
    Ok(Setting {
        wrapper: wrapper.map(str::to_owned),
        nvidia: default
            .filter(|it| nvidia::is_its_runtime(it))
            .map(str::to_owned),
        fault: (wrapper.is_none() && text.contains("rdma-hook")).then(|| {
            format!(
                "{} names the wrapper, but not as the \"path\" of a runtime",
                path.display()
            )
        }),
    })
}
