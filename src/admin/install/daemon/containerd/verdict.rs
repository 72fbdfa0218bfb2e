//! Whether containerd runs the wrapper, and whether anything else has changed with it.

use std::path::Path;

use anyhow::Result;

use super::files::load;
use super::reading::{Reading, TYPE};
use super::undo::undo;
use crate::admin::install::daemon::edits::{Record, Texts};
use crate::admin::install::daemon::launcher::is_wrapper;
use crate::admin::install::daemon::nvidia;
use crate::admin::install::daemon::outcome::Setting;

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
    let handler = reading.default_handler();
    let program = reading.program_of(handler);
    let wrapper = program.filter(|it| is_wrapper(it));
    let nvidia = program.filter(|it| nvidia::is_its_runtime(it));

    // A handler other than the default may have the wrapper on purpose, for a RuntimeClass.
    let ignored = files.iter().find(|file| {
        let alone = Reading::of_tables([file.table.clone()]);
        let mut programs = alone.programs().into_iter();
        programs
            .any(|(name, it)| is_wrapper(it) && !reading.program_of(name).is_some_and(is_wrapper))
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
            changed.map(|it| format!("the wrapper's setting makes containerd change {it}"))
        }
    };
    Ok(Setting {
        wrapper: wrapper.map(str::to_owned),
        nvidia: nvidia.map(str::to_owned),
        fault,
    })
}
