//! Changes to a daemon's files, and the record from which they are taken back.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::admin::install::files::explained;
use crate::start::{limits, output};

/// Takes our settings out of a text, given the record of how they were put in, if there is one.
pub(crate) type Undo = fn(&str, Option<&Change>) -> Result<String>;

/// A text of `None` is a file that does not exist.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Change {
    pub path: PathBuf,
    pub before: Option<String>,
    pub after: Option<String>,
    #[serde(skip)]
    pub role: Role,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Role {
    #[default]
    Config,
    Program,
    Record,
}

impl Role {
    /// A configuration keeps its mode. The record holds a copy of one, which may have passwords.
    fn mode(self) -> Option<u32> {
        match self {
            Self::Config => None,
            Self::Program => Some(0o755),
            Self::Record => Some(0o600),
        }
    }
}

impl Change {
    pub(crate) fn to(path: &Path, after: Option<String>) -> Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            before: read_text(path)?,
            after,
            role: Role::Config,
        })
    }

    pub(crate) fn is_needed(&self) -> bool {
        self.before != self.after
    }

    pub(crate) fn difference(&self) -> String {
        let [before, after] =
            [&self.before, &self.after].map(|it| it.as_deref().unwrap_or_default());
        let path = self.path.display().to_string();
        let lines = similar::TextDiff::from_lines(before, after);
        lines.unified_diff().header(&path, &path).to_string()
    }

    pub(crate) fn summary(&self) -> String {
        let verb = match (&self.before, &self.after) {
            (None, _) => "Wrote",
            (_, None) => "Removed",
            _ => "Changed",
        };
        format!("{verb} {}\n", self.path.display())
    }

    fn set_content(&self, text: Option<&str>) -> Result<()> {
        // A link stays a link.
        let path = self.path.canonicalize().unwrap_or(self.path.clone());
        let Some(text) = text else {
            return Ok(fs::remove_file(path)?);
        };
        output::make_directory(path.parent().unwrap_or(Path::new("/")))?;
        output::replace(&path, text.as_bytes(), self.role.mode())
    }
}

/// If one fails, those before it are taken back.
pub(crate) fn apply_all(changes: &[Change]) -> Result<()> {
    for (count, change) in changes.iter().enumerate() {
        if let Err(error) = change.set_content(change.after.as_deref()) {
            for done in changes.iter().take(count).rev() {
                let _ = done.set_content(done.before.as_deref());
            }
            return Err(explained(error, "write", &change.path, ""));
        }
    }
    Ok(())
}

/// `None` if the file does not exist. A byte order mark is part of the text.
pub(crate) fn read_text(path: &Path) -> Result<Option<String>> {
    let Some(bytes) = limits::read_optional_file(path, limits::ENGINE_CONFIG)? else {
        return Ok(None);
    };
    limits::text(&bytes, path)?;
    Ok(Some(String::from_utf8(bytes)?))
}

/// Each file that `install` has changed, as it was before and after.
pub(crate) struct Record {
    path: PathBuf,
    changes: Vec<Change>,
}

impl Record {
    pub(crate) fn beside(config: &Path) -> Result<Self> {
        let path = config.with_added_extension("rdma-hook");
        let changes = match read_text(&path)? {
            Some(text) => serde_json::from_str(&text)
                .with_context(|| format!("{} is damaged; remove it", path.display()))?,
            None => Vec::new(),
        };
        Ok(Self { path, changes })
    }

    /// An earlier install may have changed the file too, and an administrator since.
    pub(crate) fn note(&mut self, change: &Change, undo: Undo) -> Result<()> {
        let mut noted = change.clone();
        if let Some(earlier) = self.take(&change.path) {
            noted.before = without_ours(change.before.clone(), Some(earlier), undo)?;
        }
        self.changes.push(noted);
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// The changes that take our settings out of the files in the record, and out of `files`.
    pub(crate) fn take_back(&mut self, mut files: Vec<PathBuf>, undo: Undo) -> Result<Vec<Change>> {
        files.extend(self.changes.iter().map(|change| change.path.clone()));
        files.sort_unstable();
        files.dedup();
        let mut changes = Vec::new();
        for path in files {
            let restored = without_ours(read_text(&path)?, self.take(&path), undo)
                .with_context(|| format!("{} is left as it is", path.display()))?;
            changes.push(Change::to(&path, restored)?);
        }
        changes.retain(Change::is_needed);
        Ok(changes)
    }

    pub(crate) fn as_change(&self) -> Result<Change> {
        let text = (!self.changes.is_empty()).then(|| output::json(&self.changes));
        Ok(Change {
            role: Role::Record,
            ..Change::to(&self.path, text.transpose()?)?
        })
    }

    fn take(&mut self, path: &Path) -> Option<Change> {
        let position = self.changes.iter().position(|it| it.path == path)?;
        Some(self.changes.remove(position))
    }
}

/// A file that nobody has edited since comes back byte for byte.
fn without_ours(now: Option<String>, noted: Option<Change>, undo: Undo) -> Result<Option<String>> {
    match (now, noted) {
        (None, _) => Ok(None),
        (now, Some(noted)) if now == noted.after => Ok(noted.before),
        (Some(now), noted) => undo(&now, noted.as_ref()).map(Some),
    }
}
