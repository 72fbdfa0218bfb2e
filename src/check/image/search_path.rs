//! The directories that a job's variables name.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::input_limits;
use crate::variables::Variables;

pub(crate) const SYSTEM_PREFIXES: [&str; 3] = ["/", "/usr", "/usr/local"];

/// Where software such as conda's lies. Its programs need no variable: each looks for libraries in
/// the `lib` beside its own `bin`.
pub(crate) fn own_prefixes(variables: &Variables) -> Result<Vec<PathBuf>> {
    let mut prefixes = directories_in("CONDA_PREFIX", variables)?;
    for bin in directories_in("PATH", variables)? {
        prefixes.extend(bin.parent().map(Path::to_owned));
    }
    prefixes.retain(|prefix| !SYSTEM_PREFIXES.map(Path::new).contains(&prefix.as_path()));
    Ok(prefixes)
}

/// A relative entry depends on a program's working directory, and is passed over.
pub(crate) fn directories_in(variable: &str, variables: &Variables) -> Result<Vec<PathBuf>> {
    let entries = variables.value(variable).split([':', ';']);
    let absolute = entries.filter(|entry| entry.starts_with('/'));
    let directories: Vec<_> = absolute
        .take(input_limits::SEARCH_PATH + 1)
        .map(PathBuf::from)
        .collect();
    ensure!(
        directories.len() <= input_limits::SEARCH_PATH,
        "the container's {variable} has more than the limit of {} directories; shorten it",
        input_limits::SEARCH_PATH
    );
    Ok(directories)
}
