//! Configurations of containerd that `install` would break, or in which it would have no effect.

use std::path::Path;

use anyhow::{Result, ensure};
use toml_edit::Item;

use super::containerd_files::File;
use super::containerd_handler::{Handler, RUNC_SHIM};
use super::launcher::is_wrapper;

pub(crate) fn check(config: &Path, files: &[File], handler: &Handler) -> Result<()> {
    ensure_can_be_wrapped(files, handler)?;
    ensure_one_reading(files, handler)?;
    for file in files {
        let text = file.document.to_string();
        ensure!(
            !text
                .lines()
                .next()
                .is_some_and(|line| line.contains("DO NOT EDIT")),
            "{} is generated, as by k3s, and would lose the setting; use the Helm chart, or set \
             BinaryName in the file's template",
            file.path.display()
        );
        ensure_side_files_stay_out(config, file)?;
    }
    Ok(())
}

fn ensure_can_be_wrapped(files: &[File], handler: &Handler) -> Result<()> {
    let runtime_type = handler.runtime_type.as_deref().unwrap_or(RUNC_SHIM);
    ensure!(
        runtime_type.starts_with("io.containerd.runc."),
        "containerd's default runtime {:?} has the type {runtime_type}, which runs no program \
         that the wrapper could stand in for; use CDI or NRI",
        handler.name
    );
    for file in files.iter().filter(|file| file.version < 2) {
        let plugins = file.document.get("plugins").and_then(Item::as_table_like);
        let mut names = plugins.iter().flat_map(|table| table.iter());
        ensure!(
            !names.any(|(name, _)| name.starts_with("io.containerd.")),
            "{} states no version, but has the plugin names of a later one; start it with \
             `version = 2`",
            file.path.display()
        );
    }
    Ok(())
}

/// containerd 2 merges the files' tables, while containerd 1 takes the last one alone. Which of
/// them will read the files is not known here.
fn ensure_one_reading(files: &[File], merged: &Handler) -> Result<()> {
    let Some(last) = File::last_with_whole_table(files) else {
        return Ok(());
    };
    let alone = Handler::of(std::slice::from_ref(last));
    let is_installed = merged.binary.as_deref().is_some_and(is_wrapper);
    ensure!(
        alone.name == merged.name && (alone.binary == merged.binary || is_installed),
        "containerd 1 takes the CRI plugin's table from {} alone, so it has another default \
         runtime than containerd 2; state default_runtime_name and BinaryName in that file",
        last.path.display()
    );
    Ok(())
}

fn ensure_side_files_stay_out(config: &Path, file: &File) -> Result<()> {
    for import in file.imports() {
        let pattern = glob::Pattern::new(&import.to_string_lossy()).unwrap_or_default();
        let side_files = ["rdma-hook", "bin"].map(|ending| config.with_added_extension(ending));
        ensure!(
            !side_files.iter().any(|path| pattern.matches_path(path)),
            "{} imports {}, which would take in the record that is kept beside it; end that \
             pattern in .toml",
            file.path.display(),
            import.display()
        );
    }
    Ok(())
}
