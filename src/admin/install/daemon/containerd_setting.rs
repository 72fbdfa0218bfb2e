//! Whether containerd will run the wrapper, as its files stand.

use std::path::Path;

use anyhow::Result;

use super::containerd_files::{File, load};
use super::containerd_handler::{Handler, TYPE, handlers_with_wrapper};
use super::launcher::is_wrapper;
use super::{Setting, nvidia};

pub(crate) fn of(config: &Path) -> Result<Setting> {
    let files = load(config)?;
    let handler = Handler::of(&files);
    let wrapper = handler.binary.clone().filter(|it| is_wrapper(it));
    let last_table = File::last_with_whole_table(&files);
    if let Some(file) = files.iter().find(|file| file.disables_cri())
        && wrapper.is_some()
    {
        let fault = format!(
            "{} disables the CRI plugin, which alone would run the wrapper",
            file.path.display()
        );
        return Ok(Setting {
            fault: Some(fault),
            ..Setting::default()
        });
    }

    let nvidia = handler
        .binary
        .clone()
        .filter(|it| nvidia::is_its_runtime(it));
    let fault = match (&wrapper, last_table) {
        (Some(_), Some(file)) if handler.binary_in(file).is_none() => Some(format!(
            "containerd 1 takes the CRI plugin's whole table from {}, which does not name the \
             wrapper",
            file.path.display()
        )),
        (Some(_), Some(file)) if !handler.has_type_in(file) => Some(format!(
            "{} states no {TYPE} for the runtime {:?}, so containerd 1 starts no pod",
            file.path.display(),
            handler.name
        )),
        (Some(_), _) => None,
        (None, _) => ignored_setting(&files, &handler),
    };
    Ok(Setting {
        wrapper,
        nvidia,
        fault,
    })
}

/// A handler other than the default may have the wrapper on purpose, for a RuntimeClass.
fn ignored_setting(files: &[File], default: &Handler) -> Option<String> {
    for file in files {
        for (plugin, name) in handlers_with_wrapper(&file.document) {
            let shown = file.path.display();
            if plugin != file.plugin_name() {
                return Some(format!(
                    "{shown} names the wrapper below {plugin:?}, which containerd ignores in a \
                     file of version {}",
                    file.version
                ));
            }
            if name == default.name {
                return Some(format!(
                    "{shown} names the wrapper, but a file that is imported later overrides that"
                ));
            }
        }
    }
    None
}
