//! `compare`: the nodes of a fleet that differ from similar ones. `docs/commands.md` documents the JSON;
//! its fields are a promise.

mod facts;
mod fleet;
mod report;

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::snapshot;
use crate::cli::admin::CompareArgs;
use crate::{input_limits, output};
use fleet::Fleet;
use report::{Report, Unread};

pub(crate) fn run(args: &CompareArgs) -> Result<ExitCode> {
    ensure!(
        args.files.len() <= input_limits::COMPARED_SNAPSHOTS,
        "there are more than the limit of {} files",
        input_limits::COMPARED_SNAPSHOTS
    );
    let (mut fleet, mut unread) = (Fleet::default(), Vec::new());
    for (path, name) in args.files.iter().zip(names_of(&args.files)) {
        match snapshot::load(path) {
            Ok(host) => fleet.add(name, &host),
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
