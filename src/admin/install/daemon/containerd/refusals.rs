//! The hosts and files on which an edit would not last, or not be read.

use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::files::ConfigFile;
use crate::admin::install::daemon::edits::Record;

/// Distributions that bring their own containerd, each with the file that it reads.
const EMBEDDED: [(&str, &str); 4] = [
    (
        "k3s",
        "/var/lib/rancher/k3s/agent/etc/containerd/config.toml",
    ),
    (
        "RKE2",
        "/var/lib/rancher/rke2/agent/etc/containerd/config.toml",
    ),
    ("k0s", "/etc/k0s/containerd.toml"),
    (
        "MicroK8s",
        "/var/snap/microk8s/current/args/containerd.toml",
    ),
];

/// For containerd's usual file, which the administrator has not named.
pub(crate) fn ensure_file_is_read(config: &Path) -> Result<()> {
    if let Some((name, file)) = EMBEDDED.iter().find(|(_, file)| Path::new(file).exists()) {
        bail!(
            "the containerd of {name} reads {file}, and not {}; use the Helm chart, or name the file that you mean with --engine-config",
            config.display()
        );
    }
    Ok(())
}

pub(super) fn ensure_ours_to_edit(config: &Path, files: &[ConfigFile]) -> Result<()> {
    let side_files = [
        Record::path_beside(config),
        config.with_added_extension("bin"),
    ];
    for file in files {
        let shown = file.path.display();
        let first_line = file.text.lines().next().unwrap_or_default();
        ensure!(
            !first_line.contains("DO NOT EDIT"),
            "{shown} is generated, as by k3s, and would lose the setting; use the Helm chart, or \
             set BinaryName in the file's template"
        );
        for import in file.imports() {
            let pattern = glob::Pattern::new(&import.to_string_lossy()).unwrap_or_default();
            ensure!(
                !side_files.iter().any(|path| pattern.matches_path(path)),
                "{shown} imports {}, which would take in the record that is kept beside it; end \
                 that pattern in .toml",
                import.display()
            );
        }
    }
    Ok(())
}
