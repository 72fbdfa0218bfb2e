//! containerd: the `BinaryName` of the CRI plugin's default runtime handler.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, Item};

use super::containerd_files::{File, load, parse};
use super::containerd_handler::{
    BINARY, Handler, RUNC_SHIM, TYPE, binary_of, handlers_with_wrapper,
};
use super::edits::{Change, read_text};
use super::launcher::{Launch, is_wrapper};
use super::toml_text::{item_at, set, table_at, text_like};
use super::{Plan, containerd_refusals, launcher, nvidia};
use crate::start::process::OwnCall;

/// It stands for the `*` of an import.
const DROP_IN: &str = "99-rdma-hook";

pub(crate) fn plan(config: &Path, call: &OwnCall) -> Result<Plan> {
    let files = load(config)?;
    let handler = Handler::of(&files);
    containerd_refusals::check(config, &files, &handler)?;
    if let Some(program) = handler
        .binary
        .as_ref()
        .filter(|it| nvidia::is_its_runtime(it))
    {
        return nvidia::plan_as_default(program, call);
    }

    let (program, launcher) = program_to_name(config, &files, &handler, call)?;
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

/// With the script to write, if that is one.
fn program_to_name(
    config: &Path,
    files: &[File],
    handler: &Handler,
    call: &OwnCall,
) -> Result<(String, Option<Change>)> {
    let Some(wrapper) = handler.binary.as_ref().filter(|it| is_wrapper(it)) else {
        let launch = Launch {
            policy_file: call.policy_file.clone(),
            real: Vec::from_iter(handler.binary.clone()),
        };
        return launcher::for_launch(config, call, &launch);
    };
    let installed = Launch::of(wrapper, config);
    let mut launch = installed.clone();
    if call.policy_file.is_some() {
        launch.policy_file.clone_from(&call.policy_file);
    }
    // The site's own setting still stands below our drop-in, and may have changed since.
    if let Some(position) = files.iter().position(is_drop_in) {
        let mut below = files
            .iter()
            .take(position)
            .filter_map(|file| handler.binary_in(file));
        let real = below
            .next_back()
            .filter(|it| !it.is_empty() && !is_wrapper(it));
        launch.real = Vec::from_iter(real.map(str::to_owned));
    }
    if launch == installed {
        return Ok((wrapper.clone(), None));
    }
    launcher::for_launch(config, call, &launch)
}

fn is_drop_in(file: &File) -> bool {
    let name = file.path.file_name().unwrap_or_default();
    name.to_string_lossy().contains(DROP_IN)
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
        if file.disables_cri() {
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
    // Under containerd 1 a drop-in would wipe the site's other settings, also those still to come.
    if version <= 2 {
        let last_table = files.iter().rposition(|file| file.get(&[]).is_some());
        return Ok(files.swap_remove(last_table.unwrap_or(0)));
    }
    let last_word = files
        .iter()
        .rposition(|file| handler.binary_in(file).is_some());
    let can_be_overridden = |position: usize, path: &Path| {
        let is_earlier = |file: &File| file.path.parent() == path.parent() && *file.path < *path;
        let is_ours = handler.binary.as_deref().is_some_and(is_wrapper);
        !is_ours && (position == 0 || files.get(position).is_some_and(is_earlier))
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
        let path = pattern.with_file_name(name.replacen('*', DROP_IN, 1));
        let is_plain = !path.to_str()?.contains(['*', '?', '[']);
        (name.contains('*') && is_plain).then_some(path)
    })
}

pub(crate) fn files_in_use(config: &Path) -> Result<Vec<PathBuf>> {
    Ok(load(config)?.into_iter().map(|file| file.path).collect())
}

/// Without a record, it takes the wrapper out wherever it is, even from a table that containerd
/// ignores.
pub(crate) fn undo(now: &str, noted: Option<&Change>) -> Result<String> {
    let before = noted.and_then(|it| it.before.as_deref());
    let (mut document, earlier) = (parse(now)?, parse(before.unwrap_or_default())?);
    let mut ours = handlers_with_wrapper(&document);
    if let Some(after) = noted.and_then(|it| it.after.as_deref()) {
        let [had, has] = [&earlier, &parse(after)?].map(handlers_with_wrapper);
        ours.retain(|handler| has.contains(handler) && !had.contains(handler));
    }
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
