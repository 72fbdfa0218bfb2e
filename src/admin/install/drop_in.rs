//! `99-rdma-hook.conf`, which adds the hook's directory to podman's `hooks_dir`. Unless that is
//! set, podman runs no hook for a rootless user, and newer versions do not look in /etc.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::containers_conf::{
    HooksDir, PodmanUser, config_directory, config_files, podman_can_append,
};
use super::files::content_of;
use super::slot::Slot;

const NAME: &str = "containers.conf.d/99-rdma-hook.conf";
pub(crate) const SHARED_DIRECTORY: &str = "oci/hooks.d";
/// `podman build` and CRI-O read the usual directories too, and fail on a stage that they do not
/// know. So the precreate file has a directory of its own.
pub(crate) const PRECREATE_DIRECTORY: &str = "oci/rdma-hook.d";
const HEADER: &str = "\
# Written by `rdma-hook install podman`, and removed by `rdma-hook uninstall podman`.
# It overrides any earlier hooks_dir: after changing that, run the install again.
";
/// A comment repeats the list, which is how an edit of the list is known.
const RECORD: &str = "# As written: ";

pub(crate) struct DropIn {
    path: PathBuf,
    earlier_files: Vec<PathBuf>,
    later_files: Vec<PathBuf>,
}

/// What is to become of the file.
pub(crate) enum DropInChange {
    Write(String),
    /// The site's own files name the directory.
    Remove,
    /// It has been edited, and names the directory.
    Leave,
}

impl DropIn {
    pub(crate) fn find(for_user: bool) -> Result<Self> {
        let path = config_directory(for_user)?.join(NAME);
        let (user, widest) = if for_user {
            (PodmanUser::Current, PodmanUser::Current)
        } else {
            (PodmanUser::Root, PodmanUser::Rootless)
        };
        let mut earlier_files = config_files(user);
        earlier_files.retain(|file| file.parent() != path.parent() || *file < path);
        let mut later_files = config_files(widest);
        later_files.retain(|file| *file != path && !earlier_files.contains(file));
        Ok(Self {
            earlier_files,
            later_files,
            path,
        })
    }

    /// Changes nothing yet. It fails if podman would not look in `wanted` afterwards.
    pub(crate) fn change_for(&self, wanted: &Path) -> Result<DropInChange> {
        let (change, content) = if self.is_edited() {
            (DropInChange::Leave, content_of(&self.path))
        } else if self.culprit(b"", wanted)?.is_none() {
            (DropInChange::Remove, Vec::new())
        } else {
            let list = if podman_can_append()? {
                self.list_that_appends(wanted)?
            } else {
                self.list_with(wanted)?
            };
            let text = format!("{HEADER}{RECORD}{list}\n{}", setting(&list));
            (DropInChange::Write(text.clone()), text.into_bytes())
        };
        if let Some(culprit) = self.culprit(&content, wanted)? {
            bail!(
                "podman would not run the hook, because of the hooks_dir in {}, which is yours; add \
                 \"{}\" to that list, and install again",
                culprit.display(),
                wanted.display()
            );
        }
        Ok(change)
    }

    /// Returns lines that say what was done.
    pub(crate) fn apply(&self, change: DropInChange) -> Result<String> {
        match change {
            DropInChange::Write(text) => self.slot().fill(text.as_bytes(), 0o644),
            DropInChange::Remove => self.slot().clear(),
            DropInChange::Leave => Ok(format!(
                "Left {} as you have edited it\n",
                self.path.display()
            )),
        }
    }

    /// Returns lines that say what was done.
    pub(crate) fn remove(&self) -> Result<String> {
        self.apply(if self.is_edited() {
            DropInChange::Leave
        } else {
            DropInChange::Remove
        })
    }

    pub(crate) fn exists(&self) -> bool {
        self.path.exists()
    }

    /// Why podman, as the files now stand, misses the hook's directory or one of the site's.
    pub(crate) fn fault(&self, wanted: &Path) -> Result<Option<String>> {
        let content = content_of(&self.path);
        if let Some(culprit) = self.culprit(&content, wanted)? {
            return Ok(Some(format!(
                "podman does not look in {}, because of the hooks_dir in {}",
                wanted.display(),
                culprit.display()
            )));
        }
        let mut value = HooksDir::after(&self.earlier_files)?;
        let sites = value.directories.clone().unwrap_or_default();
        value.read(&self.path, &content)?;
        let hidden = sites.iter().find(|directory| !value.lists(directory));
        Ok(hidden.map(|it| {
            format!(
                "{} hides the site's hooks in {} from podman",
                self.path.display(),
                it.display()
            )
        }))
    }

    /// The file that keeps podman from `wanted`, for root or for other users, if ours has this content.
    fn culprit(&self, content: &[u8], wanted: &Path) -> Result<Option<PathBuf>> {
        let mut value = HooksDir::after(&self.earlier_files)?;
        value.read(&self.path, content)?;
        let (for_all, for_rootless): (Vec<_>, Vec<_>) = self
            .later_files
            .iter()
            .partition(|file| file.parent() == self.path.parent());
        for files in [for_all, for_rootless] {
            for path in files {
                value.read(path, &content_of(path))?;
            }
            if !value.lists(wanted) {
                return Ok(Some(value.replaced_by.unwrap_or(self.path.clone())));
            }
        }
        Ok(None)
    }

    /// With this, no list of the site's and ours hide one another, whenever the site sets one.
    fn list_that_appends(&self, wanted: &Path) -> Result<String> {
        let list = match HooksDir::after(&self.earlier_files)?.directories {
            Some(_) => serde_json::to_string(&[wanted])?,
            None => self.list_with(wanted)?,
        };
        Ok(format!(
            "{}, {{append = true}}]",
            list.trim_end_matches(']')
        ))
    }

    fn list_with(&self, wanted: &Path) -> Result<String> {
        let mut directories = HooksDir::after(&self.earlier_files)?.or_default();
        directories.retain(|directory| directory != wanted);
        directories.push(wanted.to_owned());
        Ok(serde_json::to_string(&directories)?)
    }

    fn is_edited(&self) -> bool {
        let text = String::from_utf8_lossy(&content_of(&self.path)).into_owned();
        if text.is_empty() {
            return false;
        }
        let Some(body) = text.strip_prefix(HEADER) else {
            return true;
        };
        let as_written = match body.strip_prefix(RECORD).and_then(|it| it.split_once('\n')) {
            Some((list, _)) => Some(format!("{RECORD}{list}\n{}", setting(list))),
            None => self.body_without_record(body),
        };
        as_written.as_deref() != Some(body)
    }

    /// The first release wrote no record. Its list was the site's, and then the hook's directory.
    fn body_without_record(&self, body: &str) -> Option<String> {
        let (_, list) = body.split_once(" = ")?;
        let last = serde_json::from_str::<Vec<PathBuf>>(list).ok()?.pop()?;
        let is_ours = last.ends_with(SHARED_DIRECTORY) || last.ends_with(PRECREATE_DIRECTORY);
        Some(setting(&self.list_with(&last).ok().filter(|_| is_ours)?))
    }

    /// Only an unedited file gets this far.
    fn slot(&self) -> Slot {
        Slot {
            path: self.path.clone(),
            is_ours: |content| content.starts_with(HEADER.as_bytes()),
            is_edited: |_| false,
        }
    }
}

fn setting(list: &str) -> String {
    format!("[engine]\nhooks_dir = {list}\n")
}
