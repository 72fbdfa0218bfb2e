//! podman runs no hook for `exec` or `update`, and makes both from a record that lacks the hook's
//! edits. So a script stands before each of its usual runtimes, and hands those two verbs to the wrapper.
//! The runtimes keep their names, so containers outlast both the install and its removal.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use nix::unistd::{AccessFlags, access};
use serde_json::json;

use super::containers_conf::{PodmanUser, config_directory, config_files, runtime_paths};
use super::engine::{Answer, ask};
use super::files::content_of;
use super::slot::Slot;
use crate::process::OwnCall;

/// As the first of the drop-ins, it hides none of the site's.
const DROP_IN: &str = "containers.conf.d/00-rdma-hook-runtimes.conf";
const SCRIPTS: &str = "oci/rdma-hook.bin";
const RUNTIMES: [&str; 2] = ["crun", "runc"];
const MARK: &str =
    "# Written by `rdma-hook install podman`, and removed by `rdma-hook uninstall podman`.\n";

pub(super) struct RuntimeScripts {
    base: PathBuf,
    /// Each of `RUNTIMES` that the machine has, with the program that podman would run without us.
    real: Vec<(&'static str, PathBuf)>,
}

impl RuntimeScripts {
    pub(super) fn find(for_user: bool) -> Result<Self> {
        let base = config_directory(for_user)?;
        let mut files = config_files(PodmanUser::Root);
        files.retain(|file| !file.ends_with(DROP_IN));
        let has_podman = matches!(ask(Command::new("podman").arg("--version")), Answer::Yes(_));
        let mut real = Vec::new();
        // A home directory may be shared by nodes that have other runtimes.
        for name in RUNTIMES.into_iter().filter(|_| has_podman && !for_user) {
            let paths = runtime_paths(name, &files)?;
            real.extend(
                paths
                    .into_iter()
                    .find(|it| it.is_file())
                    .map(|it| (name, it)),
            );
        }
        Ok(Self { base, real })
    }

    /// Returns lines that say what was done.
    pub(super) fn install(&self, call: &OwnCall) -> Result<String> {
        if self.real.is_empty() {
            return remove(&self.base);
        }
        let mut report = String::new();
        for (name, real) in &self.real {
            let slot = slot(self.script_of(name));
            report += &slot.fill(script(real, call)?.as_bytes(), 0o755)?;
            // With a script that cannot run, podman would start no container at all.
            if access(&slot.path, AccessFlags::X_OK).is_err() {
                log::warn!(
                    "{} is mounted noexec, so `podman exec` and `podman update` go without the hook",
                    self.base.display()
                );
                return remove(&self.base).map(|_| String::new());
            }
        }
        Ok(report + &slot(self.base.join(DROP_IN)).fill(self.drop_in().as_bytes(), 0o644)?)
    }

    pub(super) fn is_current(&self) -> bool {
        self.real.is_empty() || content_of(&self.base.join(DROP_IN)) == self.drop_in().as_bytes()
    }

    /// podman takes the first of a list that exists, so it still works if a script is deleted.
    fn drop_in(&self) -> String {
        let line = |(name, real): &(&str, PathBuf)| {
            format!(
                "{name} = {}\n",
                json!([
                    self.script_of(name).to_string_lossy(),
                    real.to_string_lossy()
                ])
            )
        };
        format!(
            "{MARK}[engine.runtimes]\n{}",
            String::from_iter(self.real.iter().map(line))
        )
    }

    fn script_of(&self, name: &str) -> PathBuf {
        self.base.join(SCRIPTS).join(name)
    }
}

pub(super) fn remove(base: &Path) -> Result<String> {
    let mut report = slot(base.join(DROP_IN)).clear()?;
    for name in RUNTIMES {
        report += &slot(base.join(SCRIPTS).join(name)).clear()?;
    }
    if !report.is_empty() {
        report += "If `podman system service` is running, restart it.\n";
    }
    Ok(report)
}

fn script(real: &Path, call: &OwnCall) -> Result<String> {
    let real = real.to_string_lossy();
    let mut wrapper = vec![call.program.as_str(), "runtime"];
    wrapper.extend(call.policy_file.iter().flat_map(|path| ["--config", path]));
    wrapper.extend(["--real-runtime", &real]);
    Ok(format!(
        r#"#!/bin/sh
{MARK}case " $* " in *" exec "* | *" update "*)
    if [ -x {program} ]; then exec {wrapper} "$@"; fi ;;
esac
[ -x {real} ] || echo 'rdma-hook: this runtime has moved; run `rdma-hook install podman` again' >&2
exec {real} "$@"
"#,
        program = shlex::try_quote(&call.program)?,
        wrapper = shlex::try_join(wrapper)?,
        real = shlex::try_quote(&real)?,
    ))
}

fn slot(path: PathBuf) -> Slot {
    Slot {
        path,
        is_ours: |content| String::from_utf8_lossy(content).contains(MARK),
        is_edited: |_| false,
    }
}
