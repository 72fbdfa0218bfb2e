//! containerd's configuration: its file, and those that it imports, in the order in which a later
//! one overrides an earlier.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use toml_edit::{DocumentMut, Item};

use super::edits::read_text;
use crate::start::limits;

const NEWEST_VERSION: i64 = 4;
/// The CRI plugin's table in a file of version 1, of version 2, and of later ones.
pub(crate) const PLUGINS: [&str; 3] = [
    "cri",
    "io.containerd.grpc.v1.cri",
    "io.containerd.cri.v1.runtime",
];

pub(crate) struct File {
    pub path: PathBuf,
    pub document: DocumentMut,
    pub version: i64,
}

impl File {
    /// An imported file that states no version is taken to have its importer's.
    pub(crate) fn parse(path: &Path, text: &str, inherited_version: i64) -> Result<Self> {
        let document =
            parse(text).with_context(|| format!("{} is left as it is", path.display()))?;
        let version = document.get("version").and_then(Item::as_integer);
        let version = version.unwrap_or(inherited_version);
        ensure!(
            version <= NEWEST_VERSION,
            "{} has version {version}, newer than this rdma-hook knows; upgrade rdma-hook",
            path.display()
        );
        Ok(Self {
            path: path.to_owned(),
            document,
            version,
        })
    }

    /// A file that `install` makes.
    pub(crate) fn new(path: &Path, version: i64) -> Result<Self> {
        Self::parse(path, &format!("version = {version}\n"), version)
    }

    pub(crate) fn plugin_name(&self) -> &'static str {
        let [first, second, later] = PLUGINS;
        match self.version {
            ..=1 => first,
            2 => second,
            _ => later,
        }
    }

    /// What `keys` lead to in the CRI plugin's table. containerd ignores another version's table.
    pub(crate) fn get(&self, keys: &[&str]) -> Option<&Item> {
        let plugin = self.document.get("plugins")?.get(self.plugin_name())?;
        keys.iter().try_fold(plugin, |item, key| item.get(key))
    }

    /// containerd 1 takes a plugin's whole table from the last file that has one.
    pub(crate) fn last_with_whole_table(files: &[Self]) -> Option<&Self> {
        let mut files = files.iter();
        files.rfind(|file| file.version <= 2 && file.get(&[]).is_some())
    }

    pub(crate) fn disables_cri(&self) -> bool {
        let disabled = self.list("disabled_plugins");
        disabled.iter().any(|name| PLUGINS.contains(name))
    }

    /// The strings of a list at the top of the file.
    pub(crate) fn list(&self, key: &str) -> Vec<&str> {
        let items = self.document.get(key).and_then(Item::as_array);
        items
            .into_iter()
            .flatten()
            .filter_map(|it| it.as_str())
            .collect()
    }

    /// The paths and patterns that it imports.
    pub(crate) fn imports(&self) -> Vec<PathBuf> {
        let directory = self.path.parent().unwrap_or(Path::new("/"));
        self.list("imports")
            .iter()
            .map(|it| directory.join(it))
            .collect()
    }
}

pub(crate) fn parse(text: &str) -> Result<DocumentMut> {
    text.parse().map_err(|error: toml_edit::TomlError| {
        let line = limits::line_at(text.as_bytes(), error.span().unwrap_or_default().start);
        anyhow!("line {line} is not valid TOML: {}", error.message())
    })
}

/// The first is the main file. Without one, version 2 suits containerd 1 and 2 alike.
pub(crate) fn load(main: &Path) -> Result<Vec<File>> {
    let main = match read_text(main)? {
        Some(text) if !text.trim().is_empty() => File::parse(main, &text, 1)?,
        _ => File::new(main, 2)?,
    };
    let (version, mut pending) = (main.version, VecDeque::from(imported_by(&main)?));
    let mut files = vec![main];
    while let Some(path) = pending.pop_front() {
        if files.iter().any(|file| file.path == path) {
            continue;
        }
        ensure!(
            files.len() < limits::ENGINE_IMPORTS,
            "containerd's configuration imports more than the limit of {} files",
            limits::ENGINE_IMPORTS
        );
        let file = File::parse(&path, &read_text(&path)?.unwrap_or_default(), version)?;
        pending.extend(imported_by(&file)?);
        files.push(file);
    }
    Ok(files)
}

fn imported_by(file: &File) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for import in file.imports() {
        let pattern = import.to_string_lossy();
        if pattern.contains('*') {
            let found = glob::glob(&pattern).with_context(|| format!("bad import {pattern}"))?;
            paths.extend(found.flatten());
        } else {
            paths.push(import);
        }
    }
    Ok(paths)
}
