//! Whether containerd runs the wrapper, and whether anything else has changed with it.

use std::path::Path;

use anyhow::{Result, bail};

use super::files::load;
use super::reading::{Reading, TYPE, Unasked};
use super::undo::undo;
use crate::admin::install::daemon::edits::{Record, Texts};
use crate::admin::install::daemon::launcher::is_wrapper;
use crate::admin::install::daemon::nvidia;
use crate::admin::install::daemon::outcome::Setting;
use crate::phrase::first_few;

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

pub(crate) fn setting(config: &Path, record: &Record) -> Result<Setting> {
    let files = load(config, &Texts::new())?;
    if record.changes.is_empty()
        && !files
            .iter()
            .any(|it| it.text.contains("rdma-hook") || nvidia::is_its_runtime(&it.text))
    {
        return Ok(Setting::default());
    }
    let reading = Reading::of(config, &Texts::new())?;
    let (handler, program) = (reading.default_handler(), reading.default_program());
    let wrapper = program.filter(|it| is_wrapper(it));
    let nvidia = program.filter(|it| nvidia::is_its_runtime(it));

    // A handler other than the default may have the wrapper on purpose, for a RuntimeClass.
    let ignored = files.iter().find(|file| {
        let alone = Reading::of_tables([file.table.clone()]);
        let mut programs = alone.programs().into_iter();
        programs.any(|(name, it)| {
            is_wrapper(it)
                && !reading
                    .programs()
                    .get(name)
                    .is_some_and(|it| is_wrapper(it))
        })
    });
    let fault = match (wrapper, ignored) {
        _ if nvidia.and_then(nvidia::wrapper_of).is_some() => None,
        (None, Some(file)) => Some(format!(
            "{} names the wrapper where containerd ignores or overrides it",
            file.path.display()
        )),
        (None, None) => (!record.changes.is_empty()).then(|| {
            format!("containerd's default runtime {handler:?} no longer runs the wrapper")
        }),
        _ if reading.disables_cri() => Some(
            "containerd's CRI plugin is disabled, and that alone would run the wrapper".to_owned(),
        ),
        _ if reading.type_of(handler).is_none() => Some(format!(
            "the runtime {handler:?} has no {TYPE}, so containerd 1 starts no pod"
        )),
        _ if record.changes.is_empty() => None,
        _ => {
            let changed = Reading::of(config, &undo(config, record)?)?.others_changed_in(&reading);
            (!changed.is_empty()).then(|| {
                format!(
                    "the wrapper's setting makes containerd change {}",
                    first_few(changed, 4)
                )
            })
        }
    };
    Ok(Setting {
        wrapper: wrapper.map(str::to_owned),
        nvidia: nvidia.map(str::to_owned),
        fault,
    })
}

/// An error if containerd takes its files now, and would not with these `edits`. Other settings change
/// only where the install has hidden them.
pub(crate) fn remark_on_uninstall(config: &Path, edits: &Texts) -> Result<Option<String>> {
    let Ok(now) = Reading::of(config, &Texts::new()) else {
        return Ok(None);
    };
    let changed = match Reading::of(config, edits) {
        Ok(after) => after.others_changed_in(&now),
        Err(error) if error.is::<Unasked>() => Vec::new(),
        Err(error) => return Err(error),
    };
    Ok((!changed.is_empty()).then(|| {
        format!(
            "Without the wrapper's setting, containerd also changes {}.",
            first_few(changed, 4)
        )
    }))
}
