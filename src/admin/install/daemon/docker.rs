//! Docker's `daemon.json`: the runtime `rdma`, and perhaps `default-runtime`.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use super::edits::{FileTexts, Record, read_text};
use super::launcher::{WrapperFlags, is_wrapper};
use super::outcome::{InstallPlan, WrapperStatus};
use super::{json_text, launcher, nvidia};
use crate::admin::install::engine::{Answer, ask};
use crate::input_limits;
use crate::process::OwnCall;

const NAME: &str = "rdma";
const DEFAULT: &str = "default-runtime";
const RUNTIMES: &str = "runtimes";
const ARGUMENTS: &str = "runtimeArgs";

struct DaemonJson(Value);

impl DaemonJson {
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
            tables.map(|table| table.len()).sum::<usize>() <= input_limits::DOCKER_KEYS,
            "it passes the limit of {} keys and runtimes",
            input_limits::DOCKER_KEYS
        );
        Ok(Self(value))
    }

    fn default_name(&self) -> &str {
        let name = self.0.get(DEFAULT).and_then(Value::as_str);
        name.filter(|name| !name.is_empty()).unwrap_or("runc")
    }

    fn runtime_names(&self) -> impl Iterator<Item = &String> {
        let runtimes = self.0.get(RUNTIMES).and_then(Value::as_object);
        runtimes.into_iter().flat_map(Map::keys)
    }

    fn programs(&self) -> impl Iterator<Item = &str> {
        self.runtime_names().filter_map(|name| self.path_of(name))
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
        Ok([vec![path.to_owned()], self.arguments_of(name)].concat())
    }

    fn arguments_of(&self, name: &str) -> Vec<String> {
        let arguments = self.runtime(name).and_then(|it| it.get(ARGUMENTS));
        serde_json::from_value(arguments.cloned().unwrap_or_default()).unwrap_or_default()
    }

    /// What the entry tells the wrapper, by its script or by its first arguments, and the arguments
    /// that are left for the real runtime.
    fn flags(&self, config: &Path) -> (WrapperFlags, Vec<String>) {
        let mut flags = WrapperFlags::of(self.path_of(NAME).unwrap_or_default(), config);
        let arguments = self.arguments_of(NAME);
        let mut rest = &arguments[..];
        loop {
            rest = match rest {
                [flag, file, rest @ ..] if flag == "--config" => {
                    flags.policy_file = Some(file.clone());
                    rest
                }
                [flag, rest @ ..] if flag.starts_with("--config=") => {
                    flags.policy_file = flag.strip_prefix("--config=").map(str::to_owned);
                    rest
                }
                [flag, program, rest @ ..] if flag == "--real-runtime" => {
                    flags.real = vec![program.clone()];
                    rest
                }
                _ => return (flags, rest.to_vec()),
            };
        }
    }
}

/// `without_ours` is what takes an earlier install back.
pub(crate) fn plan(
    path: &Path,
    without_ours: &FileTexts,
    call: &OwnCall,
    as_default: bool,
) -> Result<InstallPlan> {
    let text = read_text(path)?.unwrap_or_default();
    let sites = without_ours
        .get(path)
        .map_or(text.clone(), |it| it.clone().unwrap_or_default());
    plan_for(path, text, &sites, call, as_default)
        .with_context(|| format!("{} is left as it is", path.display()))
}

fn plan_for(
    path: &Path,
    mut text: String,
    sites: &str,
    call: &OwnCall,
    as_default: bool,
) -> Result<InstallPlan> {
    let (config, sites) = (DaemonJson::parse(&text)?, DaemonJson::parse(sites)?);
    if text.trim_start_matches('\u{feff}').trim().is_empty() {
        text = "{\n}\n".to_owned();
    }
    if config.runtime(NAME).is_some() && !config.path_of(NAME).is_some_and(is_wrapper) {
        bail!("it has another runtime called {NAME:?}; rename that");
    }
    let sites_default = sites.real_runtime()?;
    if let Some(program) = sites_default.first()
        && nvidia::is_its_runtime(program)
    {
        return nvidia::plan_as_default(program, call);
    }

    let mut plan = InstallPlan::default();
    let (installed, runtimes_arguments) = config.flags(path);
    let (by_the_site, _) = sites.flags(path);
    let flags = WrapperFlags {
        policy_file: call.policy_file.clone().or(installed.policy_file.clone()),
        real: if by_the_site.real.is_empty() {
            sites_default
        } else {
            by_the_site.real
        },
    };
    if config.runtime(NAME).is_none() || installed != flags {
        let (program, script) = launcher::with_flags(path, call, &flags)?;
        text = json_text::set(&text, &[RUNTIMES, NAME, "path"], program.into())?;
        if runtimes_arguments != config.arguments_of(NAME) {
            text = json_text::set(
                &text,
                &[RUNTIMES, NAME, ARGUMENTS],
                runtimes_arguments.into(),
            )?;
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
    validate(&text)?;
    plan.remarks
        .extend(nvidia::remark_on(config.programs(), call));
    plan.edit = Some((path.to_owned(), text));
    Ok(plan)
}

/// Before version 23 dockerd cannot be asked. The edit is then safe all the same, since it is one
/// member of one file.
fn validate(text: &str) -> Result<()> {
    let mut copy = tempfile::NamedTempFile::new()?;
    copy.write_all(text.as_bytes())?;
    match ask(Command::new("dockerd")
        .args(["--validate", "--config-file"])
        .arg(copy.path()))
    {
        Answer::No(reason) if !reason.contains("unknown flag") => bail!(
            "dockerd says {}",
            reason.replace(&*copy.path().to_string_lossy(), "daemon.json")
        ),
        _ => Ok(()),
    }
}

pub(crate) fn undo(path: &Path, record: &Record) -> Result<FileTexts> {
    let mut texts = record.unedited_files()?;
    if let Some(now) = read_text(path)?.filter(|_| texts.is_empty()) {
        let before = record.changes.first().and_then(|it| it.before.as_deref());
        let text = without_ours(now, before.unwrap_or_default())
            .with_context(|| format!("{} is left as it is", path.display()))?;
        texts.insert(path.to_owned(), Some(text));
    }
    Ok(texts)
}

fn without_ours(mut text: String, before: &str) -> Result<String> {
    let (config, earlier) = (DaemonJson::parse(&text)?, DaemonJson::parse(before)?);
    if !config.path_of(NAME).is_some_and(is_wrapper) {
        return Ok(text);
    }
    if config.default_name() == NAME {
        // The site may have removed the runtime that was its default.
        let is_known =
            |name: &&str| earlier.runtime(name).is_none() || config.runtime(name).is_some();
        let earlier_default = earlier.0.get(DEFAULT).and_then(Value::as_str);
        text = match earlier_default.filter(is_known) {
            Some(name) => json_text::set(&text, &[DEFAULT], name.into())?,
            None => json_text::remove(&text, &[DEFAULT])?,
        };
    }
    if let Some(sites_own) = earlier.path_of(NAME) {
        text = json_text::set(&text, &[RUNTIMES, NAME, "path"], sites_own.into())?;
        let arguments = earlier.arguments_of(NAME);
        if config.arguments_of(NAME) == arguments {
            return Ok(text);
        }
        json_text::set(&text, &[RUNTIMES, NAME, ARGUMENTS], arguments.into())
    } else if config.runtime_names().count() == 1 && earlier.0.get(RUNTIMES).is_none() {
        json_text::remove(&text, &[RUNTIMES])
    } else {
        json_text::remove(&text, &[RUNTIMES, NAME])
    }
}

/// An error if dockerd takes its file now, and would not with these `edits`.
pub(crate) fn remark_on_uninstall(path: &Path, edits: &FileTexts) -> Result<Option<String>> {
    if let (Some(now), Some(Some(after))) = (read_text(path)?, edits.get(path))
        && validate(&now).is_ok()
    {
        validate(after)?;
    }
    Ok(Some(
        "After that, a container that was made with the runtime rdma must be made anew.".to_owned(),
    ))
}

pub(crate) fn status(path: &Path, record: &Record) -> Result<WrapperStatus> {
    let text = read_text(path)?.unwrap_or_default();
    let config = DaemonJson::parse(&text).with_context(|| path.display().to_string())?;
    let wrapper = config
        .programs()
        .find(|program| program.contains("rdma-hook"));
    let (name, default) = (config.default_name(), config.path_of(config.default_name()));
    let nvidia = default.filter(|it| nvidia::is_its_runtime(it));
    let as_installed = record.changes.first().and_then(|it| it.after.as_deref());
    let was_default = DaemonJson::parse(as_installed.unwrap_or_default())
        .is_ok_and(|it| it.default_name() == NAME);

    let fault = match wrapper {
        _ if nvidia.and_then(nvidia::wrapper_of).is_some() => None,
        None if text.contains("rdma-hook") => Some(format!(
            "{} names the wrapper, but not as the \"path\" of a runtime",
            path.display()
        )),
        None => None,
        Some(_) if (was_default || nvidia.is_some()) && !default.is_some_and(is_wrapper) => {
            Some(format!(
                "Docker's default runtime is now {name:?}, whose containers do not meet the wrapper"
            ))
        }
        Some(_) => validate(&text)
            .err()
            .map(|error| format!("{}: {error:#}", path.display())),
    };
    Ok(WrapperStatus {
        wrapper: wrapper.map(str::to_owned),
        nvidia: nvidia.map(str::to_owned),
        fault,
    })
}
