//! `compare`: the nodes of a fleet that differ from similar ones. `docs/reference.md` documents the JSON;
//! its fields are a promise.

mod cards;
mod differences;
mod facts;
mod fleet;
mod report;
mod treatment;

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::snapshot;
use crate::cli::admin::CompareArgs;
use crate::{input_limits, output};
use fleet::Fleet;
use report::{Report, Unread};

pub(crate) fn run(args: &CompareArgs) -> Result<ExitCode> {
    let files = files_in(&args.files)?;
    let (mut fleet, mut unread) = (Fleet::default(), Vec::new());
    for (path, name) in files.iter().zip(names_of(&files)) {
        let add = |snapshot| {
            fleet
                .add(&name, snapshot)
                .with_context(|| path.display().to_string())
        };
        match snapshot::load(path).and_then(add) {
            Ok(()) => {}
            Err(error) => unread.push(Unread {
                node: name,
                error: format!("{error:#}"),
            }),
        }
    }
    let report = Report::new(fleet.groups(), unread);
    output::print(if args.json {
        output::json(&report)?
    } else {
        report.text()
    })?;
    Ok(if report.ok {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// A directory stands for its files, but for the hidden ones.
fn files_in(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let cannot_list = || format!("cannot list {}", path.display());
        let before = files.len();
        for entry in path
            .read_dir()
            .with_context(cannot_list)?
            .take(2 * input_limits::COMPARED_SNAPSHOTS)
        {
            let entry = entry.with_context(cannot_list)?;
            if !entry.file_name().as_encoded_bytes().starts_with(b".") && entry.path().is_file() {
                files.push(entry.path());
            }
        }
        ensure!(
            files.len() > before,
            "{} holds no file; put a snapshot of each node there",
            path.display()
        );
    }
    ensure!(
        files.len() <= input_limits::COMPARED_SNAPSHOTS,
        "there are more than the limit of {} files",
        input_limits::COMPARED_SNAPSHOTS
    );
    // A file that is named twice is no second node.
    files.sort();
    let mut seen = HashSet::new();
    files.retain(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));
    Ok(files)
}

/// Each file's name without `.txt`, or its whole path if two have one name.
fn names_of(files: &[PathBuf]) -> Vec<String> {
    let short = |path: &PathBuf| {
        path.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .trim_end_matches(".txt")
            .to_owned()
    };
    let names = Vec::from_iter(files.iter().map(short));
    if names.iter().collect::<HashSet<_>>().len() == names.len() {
        return names;
    }
    files
        .iter()
        .map(|path| path.display().to_string())
        .collect()
}
