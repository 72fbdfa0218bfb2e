//! containerd's file, and those that it imports.

use std::collections::VecDeque;
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use toml::{Table, Value};

use crate::admin::install::daemon::edits::{FileTexts, read_text};
use crate::admin::install::daemon::toml_text::replace;
use crate::admin::install::toml_values::parse;
use crate::input_limits;

/// The CRI plugin's table in a file of version 1, of version 2, and of later ones.
pub(crate) const PLUGINS: [&str; 3] = [
    "cri",
    "io.containerd.grpc.v1.cri",
    "io.containerd.cri.v1.runtime",
];

pub(crate) struct ConfigFile {
    pub path: PathBuf,
    pub text: String,
    pub table: Table,
}

impl ConfigFile {
    pub(crate) fn version(&self) -> Option<i64> {
        self.table.get("version")?.as_integer()
    }

    /// The strings of a list at the top of the file.
    pub(crate) fn list(&self, key: &str) -> Vec<&str> {
        let items = self.table.get(key).and_then(Value::as_array);
        items
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .collect()
    }

    /// The paths and patterns that it imports.
    pub(crate) fn imports(&self) -> Vec<PathBuf> {
        let directory = self.path.parent().unwrap_or(Path::new("/"));
        self.list("imports")
            .iter()
            .map(|it| cleaned(&directory.join(it)))
            .collect()
    }
}

/// Without `..`, which containerd too resolves by the names alone.
fn cleaned(path: &Path) -> PathBuf {
    let mut cleaned = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(cleaned.pop()),
            name => cleaned.push(name),
        }
    }
    cleaned
}

pub(crate) fn plugin_of_version(version: i64) -> &'static str {
    let [first, second, later] = PLUGINS;
    match version {
        ..=1 => first,
        2 => second,
        _ => later,
    }
}

/// The files as they would be with these `edits`, in the order in which containerd reads them. The
/// first is the main file, which counts as empty if it is missing.
pub(crate) fn load(main: &Path, edits: &FileTexts) -> Result<Vec<ConfigFile>> {
    let (mut files, mut pending) = (Vec::<ConfigFile>::new(), VecDeque::from([main.to_owned()]));
    while let Some(path) = pending.pop_front() {
        let text = match edits.get(&path) {
            Some(text) => text.clone(),
            None => read_text(&path)?,
        };
        if files.iter().any(|file| file.path == path) || (text.is_none() && path != main) {
            continue;
        }
        ensure!(
            files.len() < input_limits::ENGINE_IMPORTS,
            "containerd's configuration imports more than the limit of {} files",
            input_limits::ENGINE_IMPORTS
        );
        let text = text.unwrap_or_default();
        let table = parse(&text).with_context(|| format!("{} is left as it is", path.display()))?;
        let file = ConfigFile { path, text, table };
        for import in file.imports() {
            pending.extend(matches_of(&import, edits)?);
        }
        files.push(file);
    }
    Ok(files)
}

fn matches_of(import: &Path, edits: &FileTexts) -> Result<Vec<PathBuf>> {
    let text = import.to_string_lossy();
    if !text.contains('*') {
        return Ok(vec![import.to_owned()]);
    }
    let pattern = glob::Pattern::new(&text).with_context(|| format!("bad import {text}"))?;
    let mut paths = Vec::from_iter(glob::glob(&text)?.flatten());
    let is_beside =
        |path: &&PathBuf| path.parent() == import.parent() && pattern.matches_path(path);
    paths.extend(edits.keys().filter(is_beside).cloned());
    paths.sort();
    Ok(paths)
}

/// Copies the files below `root`, where they import one another as they do in their real places.
pub(crate) fn copy_below(root: &Path, files: &[ConfigFile]) -> Result<()> {
    for file in files {
        let copy = below(root, &file.path);
        let moved = file.imports().into_iter().map(|path| below(root, &path));
        let imports = serde_json::to_string(&Vec::from_iter(moved))?;
        fs::create_dir_all(copy.parent().unwrap_or(root))?;
        fs::write(copy, replace(&file.text, &["imports"], &imports))?;
    }
    Ok(())
}

pub(crate) fn below(root: &Path, path: &Path) -> PathBuf {
    root.join(cleaned(path).strip_prefix("/").unwrap_or(path))
}
