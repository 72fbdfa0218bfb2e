//! One run of `install` or `uninstall` for a daemon. Each returns lines that say what was done.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::edits::{Change, FileRole, FileTexts, Record, apply_all};
use super::kind::Daemon;
use super::{containerd, docker, launcher, nvidia};
use crate::admin::install::files::lock;
use crate::process::OwnCall;

pub(crate) struct Installer {
    pub daemon: Daemon,
    pub config: PathBuf,
    /// Whether the administrator has named that file.
    pub is_named: bool,
    pub is_dry_run: bool,
}

impl Installer {
    pub(crate) fn install(&self, call: &OwnCall, as_default: bool) -> Result<String> {
        let (config, name) = (&self.config, self.daemon.name());
        let _lock = config.parent().and_then(lock);
        ensure!(
            config.exists() || !config.is_symlink(),
            "{} is a link to nothing; make its target, or remove it",
            config.display()
        );
        if self.daemon == Daemon::Containerd && !self.is_named {
            containerd::ensure_file_is_read(config)?;
        }
        // The site's own settings may have changed since an earlier install, so this starts from those.
        let record = Record::beside(config)?;
        let without_ours = if record.changes.is_empty() {
            FileTexts::new()
        } else {
            self.daemon.undo(config, &record)?
        };
        let mut plan = match self.daemon {
            Daemon::Docker => docker::plan(config, &without_ours, call, as_default)?,
            Daemon::Containerd => containerd::plan(config, &without_ours, call)?,
        };
        if self.is_named && !config.exists() {
            plan.remarks.push(format!(
                "{} is a new file; see that {name} reads it.",
                config.display()
            ));
        }

        // The script comes first and the configuration last, so that a failure leaves nothing named
        // that is not there.
        let mut changes = Vec::from_iter(plan.launcher);
        if let Some((path, text)) = plan.edit {
            let edit = Change::to(&path, Some(text), FileRole::Config)?;
            changes.extend(self.recorded(edit, without_ours)?);
        }
        changes.retain(Change::is_needed);
        let remarks = lines(&plan.remarks);
        if changes.is_empty() {
            return Ok(format!(
                "{name} is set up already; nothing to do.\n{remarks}"
            ));
        }
        Ok(self.carry_out(&changes)? + &remarks)
    }

    /// The edit, after its record and before what takes an earlier install out of other files.
    fn recorded(&self, edit: Change, mut without_ours: FileTexts) -> Result<Vec<Change>> {
        let mut noted = edit.clone();
        if let Some(sites_text) = without_ours.remove(&edit.path) {
            noted.before = sites_text;
        }
        if !edit.is_needed() && without_ours.is_empty() {
            return Ok(Vec::new());
        }
        let record = Record {
            changes: vec![noted],
        };
        let mut changes = vec![record.to_write_beside(&self.config)?, edit];
        changes.extend(as_changes(without_ours)?);
        Ok(changes)
    }

    pub(crate) fn uninstall(&self) -> Result<String> {
        let config = &self.config;
        let _lock = config.parent().and_then(lock);
        let record = Record::beside(config)?;
        let edits = self.daemon.undo(config, &record)?;
        let mut changes = as_changes(edits.clone())?;
        if changes.is_empty() && record.changes.is_empty() {
            let nvidias = self.daemon.status(config).unwrap_or_default().nvidia;
            return Ok(nvidias
                .and_then(|it| nvidia::remark_on_uninstall(&it))
                .unwrap_or_default());
        }

        let remark = match self.daemon {
            Daemon::Docker => docker::remark_on_uninstall(config, &edits),
            Daemon::Containerd => containerd::remark_on_uninstall(config, &edits),
        };
        let mut remarks = Vec::from_iter(
            remark.context("nothing has changed, since without the wrapper's setting")?,
        );
        let real = launcher::WrapperFlags::of_script(config).real.join(" ");
        if self.daemon == Daemon::Docker && record.changes.is_empty() && !real.is_empty() {
            remarks.push(format!(
                "The record of the install is gone, so set the runtime {real} again yourself."
            ));
        }
        if let Some(retired) = launcher::retired(config)? {
            remarks.push(format!(
                "{} now only runs the real runtime; remove it once the containers of today have ended.",
                retired.path.display()
            ));
            changes.push(retired);
        }
        changes.push(Record::default().to_write_beside(config)?);
        changes.retain(Change::is_needed);
        Ok(self.carry_out(&changes)? + &lines(&remarks))
    }

    fn carry_out(&self, changes: &[Change]) -> Result<String> {
        let shown = changes.iter().filter(|it| it.role != FileRole::Record);
        if self.is_dry_run {
            let differences: String = shown.map(Change::difference).collect();
            return Ok(differences + "This was a dry run: nothing has changed.\n");
        }
        apply_all(changes)?;
        let done: String = shown.map(Change::summary).collect();
        Ok(format!(
            "{done}It takes effect when you run `{}`.\n",
            self.daemon.how_to_apply()
        ))
    }
}

fn as_changes(texts: FileTexts) -> Result<Vec<Change>> {
    let changes = texts
        .into_iter()
        .map(|(path, text)| Change::to(&path, text, FileRole::Config));
    let mut changes = changes.collect::<Result<Vec<_>>>()?;
    changes.retain(Change::is_needed);
    Ok(changes)
}

fn lines(remarks: &[String]) -> String {
    remarks.iter().map(|line| format!("{line}\n")).collect()
}
