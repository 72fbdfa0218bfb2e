//! containerd: the `BinaryName` of the CRI plugin's default runtime handler.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use toml_edit::{DocumentMut, Item};

use super::containerd_files::{File, PLUGINS, load, parse};
use super::edits::{Change, read_text};
use super::toml_text::{item_at, set, table_at, text_like};
use super::{Plan, Setting, is_wrapper, launcher, nvidia};
use crate::process::OwnCall;

const RUNC_SHIM: &str = "io.containerd.runc.v2";
const TYPE: &str = "runtime_type";
const BINARY: &str = "BinaryName";

/// The default handler, as all the files together set it.
struct Handler {
    name: String,
    runtime_type: Option<String>,
    binary: Option<String>,
}

impl Handler {
    fn of(files: &[File]) -> Self {
        let last_text = |keys: &[&str]| {
            let mut texts = files.iter().filter_map(|file| file.get(keys)?.as_str());
            texts
                .next_back()
                .filter(|it| !it.is_empty())
                .map(str::to_owned)
        };
        let name = last_text(&["containerd", "default_runtime_name"]).unwrap_or("runc".to_owned());
        Self {
            runtime_type: last_text(&["containerd", "runtimes", &name, TYPE]),
            binary: last_text(&["containerd", "runtimes", &name, "options", BINARY]),
            name,
        }
    }

    fn binary_in<'a>(&self, file: &'a File) -> Option<&'a str> {
        let keys = ["containerd", "runtimes", &self.name, "options", BINARY];
        file.get(&keys)?.as_str()
    }

    fn has_type_in(&self, file: &File) -> bool {
        let found = file.get(&["containerd", "runtimes", &self.name, TYPE]);
        found
            .and_then(Item::as_str)
            .is_some_and(|it| !it.is_empty())
    }
}

pub fn plan(config: &Path, call: &OwnCall) -> Result<Plan> {
    let files = load(config)?;
    let handler = Handler::of(&files);
    ensure_can_be_wrapped(&files, &handler)?;
    if let Some(program) = handler
        .binary
        .as_ref()
        .filter(|it| nvidia::is_its_runtime(it))
    {
        return nvidia::plan_as_default(program, call);
    }

    let (program, launcher) = match &handler.binary {
        Some(wrapper) if is_wrapper(wrapper) => (wrapper.clone(), None),
        real => launcher::for_runtime(config, call, real.as_slice())?,
    };
    let remarks = remarks(&files, call);
    let mut file = file_to_edit(files, &handler)?;
    let keys = [
        "plugins",
        file.plugin_name(),
        "containerd",
        "runtimes",
        &handler.name,
    ];
    // containerd 1 blanks the type of a handler that has a table and does not state it.
    if !handler.has_type_in(&file) {
        let runtime_type = handler.runtime_type.as_deref().unwrap_or(RUNC_SHIM);
        set(table_at(&mut file.document, &keys)?, TYPE, runtime_type);
    }
    if handler.binary_in(&file) != Some(&program) {
        let keys = [&keys[..], &["options"]].concat();
        set(table_at(&mut file.document, &keys)?, BINARY, &program);
    }

    let before = read_text(&file.path)?.unwrap_or_default();
    Ok(Plan {
        config: Some(Change::to(
            &file.path,
            Some(text_like(&before, &file.document)),
        )?),
        launcher,
        remarks,
    })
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

fn remarks(files: &[File], call: &OwnCall) -> Vec<String> {
    let mut remarks = Vec::new();
    let mut programs = Vec::new();
    for file in files {
        let handlers = file
            .get(&["containerd", "runtimes"])
            .and_then(Item::as_table_like);
        for (_, handler) in handlers.iter().flat_map(|table| table.iter()) {
            programs.extend(binary_of(handler));
        }
        if file
            .list("disabled_plugins")
            .iter()
            .any(|it| PLUGINS.contains(it))
        {
            remarks.push(format!(
                "{} disables the CRI plugin, which alone reads this setting. For Docker, run \
                 `rdma-hook install docker`.",
                file.path.display()
            ));
        }
    }
    remarks.extend(nvidia::remark_on(programs.into_iter(), call));
    remarks
}

/// A new drop-in if nothing would override it, and else the file that has the last word.
fn file_to_edit(mut files: Vec<File>, handler: &Handler) -> Result<File> {
    let main = files.first().context("there is no configuration")?;
    let (version, drop_in) = (main.version, drop_in_for(main));
    // containerd 1 takes a plugin's whole table from the last file that has one, so there a
    // drop-in would wipe the site's other settings.
    let last_word = if version <= 2 {
        files.iter().rposition(|file| file.get(&[]).is_some())
    } else {
        files
            .iter()
            .rposition(|file| handler.binary_in(file).is_some())
    };
    let can_be_overridden = |position: usize, path: &Path| {
        let is_earlier = |file: &File| file.path.parent() == path.parent() && *file.path < *path;
        let is_ours = handler.binary.as_deref().is_some_and(is_wrapper);
        version > 2 && !is_ours && (position == 0 || files.get(position).is_some_and(is_earlier))
    };
    let position = match drop_in {
        Some(path) if last_word.is_none_or(|position| can_be_overridden(position, &path)) => {
            match files.iter().position(|file| file.path == path) {
                Some(position) => position,
                None => return File::new(&path, version),
            }
        }
        _ => last_word.unwrap_or(0),
    };
    Ok(files.swap_remove(position))
}

/// A name that the last of the file's patterns matches.
fn drop_in_for(main: &File) -> Option<PathBuf> {
    main.imports().iter().rev().find_map(|pattern| {
        let name = pattern.file_name()?.to_str()?;
        let path = pattern.with_file_name(name.replacen('*', "99-rdma-hook", 1));
        let is_plain = !path.to_str()?.contains(['*', '?', '[']);
        (name.contains('*') && is_plain).then_some(path)
    })
}

pub fn files_in_use(config: &Path) -> Result<Vec<PathBuf>> {
    Ok(load(config)?.into_iter().map(|file| file.path).collect())
}

/// It also takes the wrapper out of a table that containerd ignores.
pub fn undo(now: &str, before: &str) -> Result<String> {
    let (mut document, earlier) = (parse(now)?, parse(before)?);
    let ours = handlers_with_wrapper(&document);
    if ours.is_empty() {
        return Ok(now.to_owned());
    }
    for (plugin, name) in &ours {
        let keys = ["plugins", plugin, "containerd", "runtimes", name, "options"];
        let (handler_keys, _) = keys.split_at(5);
        let was = item_at(&earlier, handler_keys);
        let options = table_at(&mut document, &keys)?;
        match was
            .and_then(binary_of)
            .filter(|program| !is_wrapper(program))
        {
            Some(program) => set(options, BINARY, program),
            None => {
                options.remove(BINARY);
            }
        }
        remove_new_empty_tables(&mut document, &earlier, &keys)?;
    }
    Ok(text_like(now, &document))
}

fn handlers_with_wrapper(document: &DocumentMut) -> Vec<(&'static str, String)> {
    let mut found = Vec::new();
    for plugin in PLUGINS {
        let handlers = item_at(document, &["plugins", plugin, "containerd", "runtimes"]);
        for (name, handler) in handlers
            .and_then(Item::as_table_like)
            .iter()
            .flat_map(|it| it.iter())
        {
            if binary_of(handler).is_some_and(is_wrapper) {
                found.push((plugin, name.to_owned()));
            }
        }
    }
    found
}

/// From the innermost outwards. A handler that states nothing but runc's type counts as empty.
fn remove_new_empty_tables(
    document: &mut DocumentMut,
    earlier: &DocumentMut,
    mut keys: &[&str],
) -> Result<()> {
    while let Some((last, outer)) = keys.split_last() {
        let table = table_at(document, keys)?;
        let is_runcs_type = |(key, item): (&str, &Item)| {
            *last == "runc" && key == TYPE && item.as_str() == Some(RUNC_SHIM)
        };
        if item_at(earlier, keys).is_some() || !table.iter().all(is_runcs_type) {
            break;
        }
        table_at(document, outer)?.remove(last);
        keys = outer;
    }
    Ok(())
}

pub fn setting(config: &Path) -> Result<Setting> {
    let files = load(config)?;
    let handler = Handler::of(&files);
    let wrapper = handler.binary.clone().filter(|it| is_wrapper(it));
    let last_table = files
        .iter()
        .rfind(|file| file.version <= 2 && file.get(&[]).is_some());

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

fn binary_of(handler: &Item) -> Option<&str> {
    handler.get("options")?.get(BINARY)?.as_str()
}
