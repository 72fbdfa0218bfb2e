//! Taking the wrapper out of containerd's files, wherever it has gone since the install.

use std::path::Path;

use anyhow::Result;

use super::files::{ConfigFile, load};
use super::settings::{ContainerdMissing, RUNC_SHIM, Settings, TYPE, handler_of_binary};
use crate::admin::install::daemon::edits::{FileTexts, Record};
use crate::admin::install::daemon::launcher::{WrapperFlags, is_wrapper};
use crate::admin::install::daemon::toml_text::{remove_line, set};
use crate::admin::install::toml_values::{flattened, parse, value_at};

/// With no record, the wrapper was set up by hand, and every handler loses it.
pub(crate) fn undo(config: &Path, record: &Record) -> Result<FileTexts> {
    let unedited = record.unedited_files()?;
    let mut files = load(config, &unedited)?;
    files.retain(|file| !unedited.contains_key(&file.path));
    let install = RecordedInstall::of(config, record)?;
    let edits = |tidies| -> Result<FileTexts> {
        let mut edits = unedited.clone();
        for file in &files {
            let text = install.taken_out_of(file, tidies)?;
            edits.extend((text != file.text).then(|| (file.path.clone(), Some(text))));
        }
        Ok(edits)
    };
    // The site may have come to depend on a table that the install has made.
    let (tidy, least) = (edits(true)?, edits(false)?);
    let is_harmless = || match [&least, &tidy].map(|edits| Settings::of(config, edits)) {
        [Ok(least), Ok(tidy)] => least.others_changed_in(&tidy).is_none(),
        _ => false,
    };
    Ok(if tidy == least || is_harmless() {
        tidy
    } else {
        least
    })
}

/// An error if containerd takes its files now, and would not with these `edits`. Other settings change
/// only where the install has hidden them.
pub(crate) fn remark_on_uninstall(config: &Path, edits: &FileTexts) -> Result<Option<String>> {
    let Ok(now) = Settings::of(config, &FileTexts::new()) else {
        return Ok(None);
    };
    let changed = match Settings::of(config, edits) {
        Err(error) if error.is::<ContainerdMissing>() => None,
        after => after?.others_changed_in(&now),
    };
    Ok(changed.map(|it| format!("Without the wrapper's setting, containerd also changes {it}.")))
}

/// What an install has changed, by handler and not by file: `containerd config migrate` moves settings.
struct RecordedInstall<'a> {
    config: &'a Path,
    has_record: bool,
    earlier_files: Vec<toml::Table>,
    before: Settings,
    after: Settings,
}

impl<'a> RecordedInstall<'a> {
    fn of(config: &'a Path, record: &Record) -> Result<Self> {
        let (mut earlier_files, mut later_files) = (Vec::new(), Vec::new());
        for change in &record.changes {
            earlier_files.push(parse(change.before.as_deref().unwrap_or_default())?);
            later_files.push(parse(change.after.as_deref().unwrap_or_default())?);
        }
        Ok(Self {
            config,
            has_record: !record.changes.is_empty(),
            before: Settings::of_tables(earlier_files.clone()),
            after: Settings::of_tables(later_files),
            earlier_files,
        })
    }

    /// With `tidies`, the tables that the install has made go too, if nothing else is in them.
    fn taken_out_of(&self, file: &ConfigFile, tidies: bool) -> Result<String> {
        let mut text = file.text.clone();
        for (keys, value) in flattened(file.table.clone()) {
            let wrapper = value.as_str().filter(|it| is_wrapper(it));
            let (Some(handler), Some(wrapper)) = (handler_of_binary(&keys), wrapper) else {
                continue;
            };
            let earlier = self.before.program_of(handler);
            if self.has_record && self.after.program_of(handler) == earlier {
                continue;
            }
            let wrapped = WrapperFlags::of(wrapper, self.config).real;
            let keys = Vec::from_iter(keys.iter().map(String::as_str));
            text = match earlier.or(wrapped.first().map(String::as_str)) {
                Some(program) => set(&text, &keys, program)?,
                None => remove_line(&text, &keys).map_or_else(|| set(&text, &keys, ""), Ok)?,
            };
            if tidies {
                text = self.without_new_tables(text, &keys);
            }
        }
        Ok(text)
    }

    /// A handler that states nothing but runc's type is as good as none.
    fn without_new_tables(&self, mut text: String, binary: &[&str]) -> String {
        let is_new = |keys: &[&str]| {
            let mut earlier = self.earlier_files.iter();
            earlier.all(|table| value_at(table, keys).is_none())
        };
        let [handler @ .., "options", _] = binary else {
            return text;
        };
        let options = [handler, &["options"]].concat();
        if is_new(&options) {
            text = remove_line(&text, &options).unwrap_or(text);
        }
        let only_the_type = toml::Table::from_iter([(TYPE.to_owned(), RUNC_SHIM.into())]).into();
        let is_plain =
            parse(&text).is_ok_and(|table| value_at(&table, handler) == Some(&only_the_type));
        if is_new(handler) && is_plain && handler.last() == Some(&"runc") {
            let without_type = remove_line(&text, &[handler, &[TYPE]].concat());
            text = without_type
                .and_then(|it| remove_line(&it, handler))
                .unwrap_or(text);
        }
        text
    }
}
