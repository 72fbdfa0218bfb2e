//! Taking the wrapper out of containerd's files, wherever it has gone since the install.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::files::{File, load};
use super::reading::{RUNC_SHIM, Reading, TYPE, handler_of_binary};
use crate::admin::install::daemon::edits::{Record, Texts};
use crate::admin::install::daemon::launcher::{Launch, is_wrapper};
use crate::admin::install::daemon::toml_text::{flattened, parse, remove_line, set, value_at};

/// With no record, the wrapper was set up by hand, and every handler loses it.
pub(crate) fn undo(config: &Path, record: &Record) -> Result<Texts> {
    let unedited = record.unedited_files()?;
    let files = load(config, &unedited)?;
    let install = Install::of(config, record)?;
    let edits = |tidies| -> Result<Texts> {
        let mut edits = unedited.clone();
        for file in files
            .iter()
            .filter(|file| !unedited.contains_key(&file.path))
        {
            let text = install.taken_out_of(file, tidies)?;
            edits.extend((text != file.text).then(|| (file.path.clone(), Some(text))));
        }
        Ok(edits)
    };
    // The site may have come to depend on a table that the install has made.
    let (tidy, least) = (edits(true)?, edits(false)?);
    let is_harmless = || match [&least, &tidy].map(|edits| Reading::of(config, edits)) {
        [Ok(least), Ok(tidy)] => least.others_changed_in(&tidy).is_empty(),
        _ => false,
    };
    Ok(if tidy == least || is_harmless() {
        tidy
    } else {
        least
    })
}

/// What an install has changed, by handler and not by file: `containerd config migrate` moves settings.
struct Install<'a> {
    config: &'a Path,
    /// Each handler that it has wrapped, with the program that its file named before. `None` for all.
    handlers: Option<BTreeMap<String, Option<String>>>,
    earlier: Vec<toml::Table>,
}

impl<'a> Install<'a> {
    fn of(config: &'a Path, record: &Record) -> Result<Self> {
        let tables = |texts: Vec<&str>| texts.into_iter().map(parse).collect::<Result<Vec<_>>>();
        let earlier = tables(
            record
                .changes
                .iter()
                .filter_map(|it| it.before.as_deref())
                .collect(),
        )?;
        let after = Reading::of_tables(tables(
            record
                .changes
                .iter()
                .filter_map(|it| it.after.as_deref())
                .collect(),
        )?);
        let before = Reading::of_tables(earlier.clone());
        let mut handlers = BTreeMap::new();
        for (handler, program) in after.programs() {
            let was = before.programs().get(handler).copied();
            if was != Some(program) {
                handlers.insert(handler.to_owned(), was.map(str::to_owned));
            }
        }
        Ok(Self {
            config,
            handlers: (!record.changes.is_empty()).then_some(handlers),
            earlier,
        })
    }

    /// With `tidies`, the tables that the install has made go too, if nothing else is in them.
    fn taken_out_of(&self, file: &File, tidies: bool) -> Result<String> {
        let mut text = file.text.clone();
        for (keys, value) in flattened(file.table.clone()) {
            let (Some(handler), Some(wrapper)) = (
                handler_of_binary(&keys),
                value.as_str().filter(|it| is_wrapper(it)),
            ) else {
                continue;
            };
            let was = match &self.handlers {
                Some(handlers) if !handlers.contains_key(handler) => continue,
                handlers => handlers.as_ref().and_then(|it| it.get(handler)?.clone()),
            };
            let keys = Vec::from_iter(keys.iter().map(String::as_str));
            text = match was.or(Launch::of(wrapper, self.config).real.into_iter().next()) {
                Some(program) => set(&text, &keys, &program)?,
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
            self.earlier
                .iter()
                .all(|table| value_at(table, keys).is_none())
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
