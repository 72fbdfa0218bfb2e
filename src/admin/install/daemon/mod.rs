//! Docker and containerd have no hook directory, so `install` names the wrapper in their own
//! configuration.

mod containerd;
mod containerd_files;
mod containerd_handler;
mod containerd_refusals;
mod containerd_setting;
mod docker;
mod edits;
mod json_text;
mod launcher;
pub(crate) mod nvidia;
mod toml_text;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::files::lock;
use crate::start::process::OwnCall;
use edits::{Change, Record, Role};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Daemon {
    Docker,
    Containerd,
}

/// What an install is to write, and what else to tell.
#[derive(Default)]
struct Plan {
    /// The script that the configuration is to name, if it takes one.
    launcher: Option<Change>,
    config: Option<Change>,
    remarks: Vec<String>,
}

/// What a daemon's configuration says of the wrapper, as the daemon will read it.
#[derive(Default)]
pub(crate) struct Setting {
    /// The program that it runs, if that is the wrapper.
    pub wrapper: Option<String>,
    /// NVIDIA's runtime, if that is the default.
    pub nvidia: Option<String>,
    /// Why a setting of ours does not do what its writer meant.
    pub fault: Option<String>,
}

impl Daemon {
    pub(crate) const ALL: [Self; 2] = [Self::Docker, Self::Containerd];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Containerd => "containerd",
        }
    }

    pub(crate) fn usual_config(self) -> &'static Path {
        Path::new(match self {
            Self::Docker => "/etc/docker/daemon.json",
            Self::Containerd => "/etc/containerd/config.toml",
        })
    }

    pub(crate) fn setting(self, config: &Path) -> Result<Setting> {
        match self {
            Self::Docker => docker::setting(config),
            Self::Containerd => containerd_setting::of(config),
        }
    }

    fn undo(self) -> edits::Undo {
        match self {
            Self::Docker => docker::undo,
            Self::Containerd => containerd::undo,
        }
    }
}

/// One run of `install` or `uninstall`. Each returns lines that say what was done.
pub(crate) struct Setup {
    pub daemon: Daemon,
    pub config: PathBuf,
    pub is_dry_run: bool,
}

impl Setup {
    pub(crate) fn install(&self, call: &OwnCall, as_default: bool) -> Result<String> {
        let _lock = self.config.parent().and_then(lock);
        let is_new = !self.config.exists();
        ensure!(
            !(is_new && self.config.is_symlink()),
            "{} is a link to nothing; make its target, or remove it",
            self.config.display()
        );
        let mut plan = match self.daemon {
            Daemon::Docker => docker::plan(&self.config, call, as_default)?,
            Daemon::Containerd => containerd::plan(&self.config, call)?,
        };
        if is_new && self.config != self.daemon.usual_config() {
            plan.remarks.push(format!(
                "{} is a new file; see that {} reads it.",
                self.config.display(),
                self.daemon.name()
            ));
        }
        let remarks: String = plan
            .remarks
            .iter()
            .map(|line| format!("{line}\n"))
            .collect();

        // The script comes first and the configuration last, so that a failure leaves nothing named
        // that is not there.
        let mut changes = Vec::from_iter(plan.launcher.filter(Change::is_needed));
        if let Some(change) = plan.config.filter(Change::is_needed) {
            let mut record = Record::beside(&self.config)?;
            record.note(&change, self.daemon.undo())?;
            changes.extend([record.as_change()?, change]);
        }
        if changes.is_empty() {
            return Ok(format!(
                "{} is set up already; nothing to do.\n{remarks}",
                self.daemon.name()
            ));
        }
        Ok(self.carry_out(&changes)? + &remarks)
    }

    pub(crate) fn uninstall(&self) -> Result<String> {
        let _lock = self.config.parent().and_then(lock);
        let mut record = Record::beside(&self.config)?;
        // Without a record, the wrapper was set up by hand, and is looked for everywhere.
        let is_by_hand = record.is_empty();
        let files = match self.daemon {
            _ if !is_by_hand => Vec::new(),
            Daemon::Docker => vec![self.config.clone()],
            Daemon::Containerd => containerd::files_in_use(&self.config)?,
        };
        let mut changes = record.take_back(files, self.daemon.undo())?;
        if changes.is_empty() && !record.as_change()?.is_needed() {
            let nvidias = self.daemon.setting(&self.config).unwrap_or_default().nvidia;
            return Ok(nvidias
                .and_then(|it| nvidia::remark_on_uninstall(&it))
                .unwrap_or_default());
        }

        let mut remarks = String::new();
        let real = launcher::Launch::of_script(&self.config).real.join(" ");
        if is_by_hand && !real.is_empty() {
            remarks += &format!(
                "The record of the install is gone, so set the runtime {real} again yourself.\n"
            );
        }
        if let Some(retired) = launcher::retired(&self.config)? {
            remarks += &format!(
                "{} now only runs the real runtime; remove it once the containers of today have \
                 ended.\n",
                retired.path.display()
            );
            changes.push(retired);
        }
        if self.daemon == Daemon::Docker {
            remarks +=
                "After that, a container that was made with the runtime rdma must be made anew.\n";
        }
        changes.push(record.as_change()?);
        changes.retain(Change::is_needed);
        Ok(self.carry_out(&changes)? + &remarks)
    }

    fn carry_out(&self, changes: &[Change]) -> Result<String> {
        let shown = changes.iter().filter(|change| change.role != Role::Record);
        if self.is_dry_run {
            let differences: String = shown.map(Change::difference).collect();
            return Ok(differences + "This was a dry run: nothing has changed.\n");
        }
        edits::apply_all(changes)?;
        let done: String = shown.map(Change::summary).collect();
        Ok(format!(
            "{done}It takes effect when you run `systemctl restart {}`.\n",
            self.daemon.name()
        ))
    }
}
