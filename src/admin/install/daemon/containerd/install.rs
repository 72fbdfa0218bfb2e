//! Finding an edit after which containerd differs in our setting alone.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};

use super::files::{File, PLUGINS, load, plugin_of_version};
use super::reading::{BINARY, RUNC_SHIM, Reading, TYPE, common_version};
use crate::admin::install::daemon::edits::Texts;
use crate::admin::install::daemon::launcher::{self, Launch, is_wrapper};
use crate::admin::install::daemon::nvidia;
use crate::admin::install::daemon::outcome::Plan;
use crate::admin::install::daemon::toml_text::{dotted, parse, set, value_at};
use crate::phrase::first_few;
use crate::process::OwnCall;

/// It stands for the `*` of an import.
const DROP_IN: &str = "99-rdma-hook";
/// Each takes a run of containerd.
const MOST_ATTEMPTS: usize = 16;

/// `without_ours` is what takes an earlier install back.
pub(crate) fn plan(config: &Path, without_ours: &Texts, call: &OwnCall) -> Result<Plan> {
    let files = load(config, without_ours)?;
    ensure_ours_to_edit(config, &files)?;
    let before = Reading::of(config, without_ours).map_err(|error| {
        by_hand(
            &error,
            &files,
            "runc",
            &launcher::link_beside(call).to_string_lossy(),
        )
    })?;
    let (handler, real) = (before.default_handler(), before.default_program());
    if let Some(program) = real.filter(|it| nvidia::is_its_runtime(it)) {
        return nvidia::plan_as_default(program, call);
    }
    ensure!(
        !before.disables_cri(),
        "containerd's CRI plugin is disabled, and that alone would run the wrapper; for Docker, run `rdma-hook install docker`"
    );
    let runtime_type = before.type_of(handler).unwrap_or(RUNC_SHIM);
    ensure!(
        runtime_type.starts_with("io.containerd.runc."),
        "containerd's default runtime {handler:?} has the type {runtime_type}, which runs no program that the wrapper could stand in for; use CDI or NRI"
    );

    let by_the_site = real.filter(|it| is_wrapper(it));
    let launch = Launch {
        policy_file: call
            .policy_file
            .clone()
            .or(Launch::of_script(config).policy_file),
        real: by_the_site.map_or(Vec::from_iter(real.map(str::to_owned)), |it| {
            Launch::of(it, config).real
        }),
    };
    let (program, launcher) = match by_the_site {
        Some(wrapper) if Launch::of(wrapper, config) == launch => (wrapper.to_owned(), None),
        _ => launcher::for_launch(config, call, &launch)?,
    };
    let setting = Ours {
        handler,
        runtime_type,
        program: &program,
    };
    let is_set_already = setting
        .is_all_that_differs(&before, Reading::of(config, &Texts::new()))
        .is_ok();
    Ok(Plan {
        edit: if is_set_already {
            None
        } else {
            Some(setting.first_edit_that_works(config, &files, without_ours, &before)?)
        },
        launcher,
        remarks: Vec::from_iter(nvidia::remark_on(before.programs().into_values(), call)),
    })
}

/// The setting to make.
struct Ours<'a> {
    handler: &'a str,
    runtime_type: &'a str,
    program: &'a str,
}

impl Ours<'_> {
    fn first_edit_that_works(
        &self,
        config: &Path,
        files: &[File],
        without_ours: &Texts,
        before: &Reading,
    ) -> Result<(PathBuf, String)> {
        let mut first_error = None;
        for (path, text, plugin) in places(files).into_iter().take(MOST_ATTEMPTS) {
            let attempt = self.put_into(&text, plugin).and_then(|text| {
                let mut edits = without_ours.clone();
                edits.insert(path.clone(), Some(text.clone()));
                self.is_all_that_differs(before, Reading::of(config, &edits))?;
                Ok(text)
            });
            match attempt {
                Ok(text) => return Ok((path, text)),
                Err(error) => first_error.get_or_insert(
                    error.context(format!("with the setting in {}", path.display())),
                ),
            };
        }
        let error = first_error.unwrap_or(anyhow!("there is no file to edit"));
        Err(by_hand(&error, files, self.handler, self.program))
    }

    fn is_all_that_differs(&self, before: &Reading, after: Result<Reading>) -> Result<()> {
        let after = after?;
        let changed = before.others_changed_in(&after);
        ensure!(
            changed.is_empty(),
            "containerd would change {}",
            first_few(changed, 4)
        );
        ensure!(
            after.default_program() == Some(self.program) && after.type_of(self.handler).is_some(),
            "containerd would not run the wrapper"
        );
        Ok(())
    }

    fn put_into(&self, text: &str, plugin: &str) -> Result<String> {
        let (table, mut text) = (parse(text)?, text.to_owned());
        let handler = ["plugins", plugin, "containerd", "runtimes", self.handler];
        // containerd 1 blanks the type of a handler that has a table and does not state it.
        let type_keys = [&handler[..], &[TYPE]].concat();
        if value_at(&table, &type_keys).and_then(|it| it.as_str()) != Some(self.runtime_type) {
            text = set(&text, &type_keys, self.runtime_type)?;
        }
        let options = [&handler[..], &["options"]].concat();
        let keys = value_at(&table, &options)
            .and_then(|it| it.as_table())
            .into_iter()
            .flat_map(|it| it.keys());
        let spelling = keys.filter(|key| key.eq_ignore_ascii_case(BINARY)).max();
        set(
            &text,
            &[&options[..], &[spelling.map_or(BINARY, String::as_str)]].concat(),
            self.program,
        )
    }
}

/// Each file with its text and the table to use in it, the best first.
fn places(files: &[File]) -> Vec<(PathBuf, String, &'static str)> {
    let mut places = Vec::new();
    // A drop-in outlasts a main file that a tool writes anew. Under containerd 1 it would wipe the
    // site's other settings, also those that are still to come.
    if let Some(version) = common_version(files).filter(|version| *version > 2)
        && let Some(path) = files
            .first()
            .and_then(drop_in_for)
            .filter(|path| files.iter().all(|it| it.path != *path))
    {
        places.push((
            path,
            format!("version = {version}\n"),
            plugin_of_version(version),
        ));
    }
    for file in files.iter().take(1).chain(files.iter().skip(1).rev()) {
        let as_it_is = |plugin| (file.path.clone(), file.text.clone(), plugin);
        match file.version() {
            Some(version) => places.push(as_it_is(plugin_of_version(version))),
            None => {
                // Version 2 suits containerd 1 and 2 alike.
                let newline = if file.text.contains("\r\n") {
                    "\r\n"
                } else {
                    "\n"
                };
                places.push((
                    file.path.clone(),
                    format!("version = 2{newline}{}", file.text),
                    plugin_of_version(2),
                ));
                places.extend(PLUGINS.map(as_it_is));
            }
        }
    }
    places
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

fn by_hand(error: &anyhow::Error, files: &[File], handler: &str, program: &str) -> anyhow::Error {
    let plugin = plugin_of_version(files.first().and_then(File::version).unwrap_or(2));
    let table = dotted(&[
        "plugins",
        plugin,
        "containerd",
        "runtimes",
        handler,
        "options",
    ]);
    anyhow!(
        "{error:#}; nothing has changed. Set {BINARY} = {program:?} below [{table}] yourself, and check it with `containerd config dump`"
    )
}

fn ensure_ours_to_edit(config: &Path, files: &[File]) -> Result<()> {
    let side_files = ["rdma-hook", "bin"].map(|ending| config.with_added_extension(ending));
    for file in files {
        let shown = file.path.display();
        ensure!(
            !file
                .text
                .lines()
                .next()
                .is_some_and(|line| line.contains("DO NOT EDIT")),
            "{shown} is generated, as by k3s, and would lose the setting; use the Helm chart, or set BinaryName in the file's template"
        );
        for import in file.imports() {
            let pattern = glob::Pattern::new(&import.to_string_lossy()).unwrap_or_default();
            ensure!(
                !side_files.iter().any(|path| pattern.matches_path(path)),
                "{shown} imports {}, which would take in the record that is kept beside it; end that pattern in .toml",
                import.display()
            );
        }
    }
    Ok(())
}
