//! Whether containerd runs the wrapper, and whether anything else has changed with it.

use std::path::Path;

use anyhow::Result;

use super::files::load;
use super::settings::{Settings, TYPE};
use super::undo::undo;
use crate::admin::install::daemon::edits::{FileTexts, Record};
use crate::admin::install::daemon::launcher::is_wrapper;
use crate::admin::install::daemon::nvidia;
use crate::admin::install::daemon::outcome::WrapperStatus;

pub(crate) fn status(config: &Path, record: &Record) -> Result<WrapperStatus> {
    let files = load(config, &FileTexts::new())?;
    if record.changes.is_empty()
        && !files
            .iter()
            .any(|it| it.text.contains("rdma-hook") || nvidia::is_its_runtime(&it.text))
    {
        return Ok(WrapperStatus::default());
    }
    let settings = Settings::of(config, &FileTexts::new())?;
    let handler = settings.default_handler();
    let program = settings.program_of(handler);
    let wrapper = program.filter(|it| is_wrapper(it));
    let nvidia = program.filter(|it| nvidia::is_its_runtime(it));

    // A handler other than the default may have the wrapper on purpose, for a RuntimeClass.
    let ignored = files.iter().find(|file| {
        let alone = Settings::of_tables([file.table.clone()]);
        let mut programs = alone.programs().into_iter();
        programs
            .any(|(name, it)| is_wrapper(it) && !settings.program_of(name).is_some_and(is_wrapper))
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
        _ if settings.disables_cri() => Some(
            "containerd's CRI plugin is disabled, and that alone would run the wrapper".to_owned(),
        ),
        _ if settings.type_of(handler).is_none() => Some(format!(
            "the runtime {handler:?} has no {TYPE}, so containerd 1 starts no pod"
        )),
        _ if record.changes.is_empty() => None,
        _ => {
            let changed =
                Settings::of(config, &undo(config, record)?)?.others_changed_in(&settings);
            changed.map(|it| format!("the wrapper's setting makes containerd change {it}"))
        }
    };
    Ok(WrapperStatus {
        wrapper: wrapper.map(str::to_owned),
        nvidia: nvidia.map(str::to_owned),
        fault,
    })
}
