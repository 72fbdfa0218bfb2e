//! Changes to a daemon's files, and the record from which they are taken back.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::admin::install::files::{explained, replace_keeping_attributes};
use crate::{input_limits, output};

/// For each of some files, what it is to hold. `None` for one that is not to exist.
pub(crate) type FileTexts = BTreeMap<PathBuf, Option<String>>;

/// A text of `None` is a file that does not exist.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Change {
    pub path: PathBuf,
    pub before: Option<String>,
    pub after: Option<String>,
    #[serde(skip)]
    pub role: FileRole,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum FileRole {
    #[default]
    Config,
    Program,
    Record,
}

impl FileRole {
    fn limit(self) -> usize {
        match self {
            Self::Config | Self::Program => input_limits::ENGINE_CONFIG,
            Self::Record => input_limits::INSTALL_RECORD,
        }
    }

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
    pub(crate) fn to(path: &Path, after: Option<String>, role: FileRole) -> Result<Self> {
        ensure!(
            after.as_ref().is_none_or(|text| text.len() <= role.limit()),
            "{} would pass the limit of {} MiB",
            path.display(),
            role.limit() >> 20
        );
        Ok(Self {
            path: path.to_owned(),
            before: read_up_to(path, role.limit())?,
            after,
            role,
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
        replace_keeping_attributes(&path, text.as_bytes(), self.role.mode())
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
    read_up_to(path, input_limits::ENGINE_CONFIG)
}

fn read_up_to(path: &Path, limit: usize) -> Result<Option<String>> {
    let Some(bytes) = input_limits::read_optional_file(path, limit)? else {
        return Ok(None);
    };
    input_limits::text(&bytes, path)?;
    Ok(Some(String::from_utf8(bytes)?))
}

/// Each file that `install` has changed, as it was before and after.
#[derive(Default)]
pub(crate) struct Record {
    pub changes: Vec<Change>,
}

impl Record {
    pub(crate) fn path_beside(config: &Path) -> PathBuf {
        config.with_added_extension("rdma-hook")
    }

    pub(crate) fn beside(config: &Path) -> Result<Self> {
        let path = Self::path_beside(config);
        let Some(text) = read_up_to(&path, FileRole::Record.limit())? else {
            return Ok(Self::default());
        };
        let changes = serde_json::from_str(&text)
            .with_context(|| format!("{} is damaged; remove it", path.display()))?;
        Ok(Self { changes })
    }

    /// The earlier text of each file that nobody has edited since. Those come back byte for byte.
    pub(crate) fn unedited_files(&self) -> Result<FileTexts> {
        let mut texts = FileTexts::new();
        for change in &self.changes {
            if read_text(&change.path)? == change.after {
                texts.insert(change.path.clone(), change.before.clone());
            }
        }
        Ok(texts)
    }

    pub(crate) fn to_write_beside(&self, config: &Path) -> Result<Change> {
        let text = (!self.changes.is_empty()).then(|| output::json(&self.changes));
        let path = Self::path_beside(config);
        Change::to(&path, text.transpose()?, FileRole::Record)
    }
}
