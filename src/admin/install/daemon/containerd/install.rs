//! Finding an edit after which containerd differs in our setting alone.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use toml::Value;

use super::files::{ConfigFile, PLUGINS, load, plugin_of_version};
use super::refusals::ensure_ours_to_edit;
use super::settings::{BINARY, RUNC_SHIM, Settings, TYPE, common_version};
use crate::admin::install::daemon::edits::FileTexts;
use crate::admin::install::daemon::launcher::{self, WrapperFlags, is_wrapper};
use crate::admin::install::daemon::nvidia;
use crate::admin::install::daemon::outcome::InstallPlan;
use crate::admin::install::daemon::toml_text::{dotted, set, with_first_line};
use crate::admin::install::toml_values::{parse, value_at};
use crate::process::OwnCall;

/// It stands for the `*` of an import.
const DROP_IN: &str = "99-rdma-hook";
/// Each takes a run of containerd.
const MOST_ATTEMPTS: usize = 16;

/// `without_ours` is what takes an earlier install back.
pub(crate) fn plan(config: &Path, without_ours: &FileTexts, call: &OwnCall) -> Result<InstallPlan> {
    let files = load(config, without_ours)?;
    ensure_ours_to_edit(config, &files)?;
    let link = launcher::link_beside(call);
    let before = Settings::of(config, without_ours)
        .map_err(|error| by_hand(&error, &files, "runc", &link.to_string_lossy()))?;
    let handler = before.default_handler();
    let real = before.program_of(handler);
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
    let earlier_policy = WrapperFlags::of_script(config).policy_file;
    let flags = WrapperFlags {
        policy_file: call.policy_file.clone().or(earlier_policy),
        real: match by_the_site {
            Some(wrapper) => WrapperFlags::of(wrapper, config).real,
            None => Vec::from_iter(real.map(str::to_owned)),
        },
    };
    let (program, launcher) = match by_the_site {
        Some(wrapper) if WrapperFlags::of(wrapper, config) == flags => (wrapper.to_owned(), None),
        _ => launcher::with_flags(config, call, &flags)?,
    };
    let setting = WrapperSetting {
        config,
        before: &before,
        runtime_type,
        program: &program,
    };
    let edit = match setting.ensure_is_all_that_differs(&FileTexts::new()) {
        Ok(()) => None,
        Err(_) => Some(setting.first_edit_that_works(&files, without_ours)?),
    };
    Ok(InstallPlan {
        edit,
        launcher,
        remarks: Vec::from_iter(nvidia::remark_on(before.programs().into_values(), call)),
    })
}

/// The setting to make, for the default handler.
struct WrapperSetting<'a> {
    config: &'a Path,
    /// What containerd makes of the site's own settings.
    before: &'a Settings,
    runtime_type: &'a str,
    program: &'a str,
}

impl WrapperSetting<'_> {
    fn first_edit_that_works(
        &self,
        files: &[ConfigFile],
        without_ours: &FileTexts,
    ) -> Result<(PathBuf, String)> {
        let mut first_error = None;
        for (path, text, plugin) in places(files).into_iter().take(MOST_ATTEMPTS) {
            let attempt = self.put_into(text, plugin).and_then(|text| {
                let mut edits = without_ours.clone();
                edits.insert(path.clone(), Some(text.clone()));
                self.ensure_is_all_that_differs(&edits)?;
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
        let handler = self.before.default_handler();
        Err(by_hand(&error, files, handler, self.program))
    }

    fn ensure_is_all_that_differs(&self, edits: &FileTexts) -> Result<()> {
        let after = Settings::of(self.config, edits)?;
        if let Some(changed) = self.before.others_changed_in(&after) {
            bail!("containerd would change {changed}");
        }
        let handler = after.default_handler();
        ensure!(
            after.program_of(handler) == Some(self.program) && after.type_of(handler).is_some(),
            "containerd would not run the wrapper"
        );
        Ok(())
    }

    fn put_into(&self, mut text: String, plugin: &str) -> Result<String> {
        let file = parse(&text)?;
        let handler = handler_keys(plugin, self.before.default_handler());
        let in_handler = |keys: &[_]| [&handler, keys].concat();
        // containerd 1 blanks the type of a handler that has a table and does not state it.
        if value_at(&file, &in_handler(&[TYPE])) != Some(&self.runtime_type.into()) {
            text = set(&text, &in_handler(&[TYPE]), self.runtime_type)?;
        }
        let options = value_at(&file, &in_handler(&["options"])).and_then(Value::as_table);
        let keys = options.into_iter().flat_map(|it| it.keys());
        let spelling = keys.filter(|key| key.eq_ignore_ascii_case(BINARY)).max();
        let key = spelling.map_or(BINARY, String::as_str);
        set(&text, &in_handler(&["options", key]), self.program)
    }
}

fn handler_keys<'a>(plugin: &'a str, handler: &'a str) -> [&'a str; 5] {
    ["plugins", plugin, "containerd", "runtimes", handler]
}

/// Each file with its text and the table to use in it, the best first.
fn places(files: &[ConfigFile]) -> Vec<(PathBuf, String, &'static str)> {
    let mut places = Vec::new();
    // A drop-in outlasts a main file that a tool writes anew. Under containerd 1 it would wipe the
    // site's other settings, also those that are still to come.
    if let Some(version @ 3..) = common_version(files)
        && let Some(path) = files.first().and_then(drop_in_for)
        && files.iter().all(|file| file.path != path)
    {
        let text = format!("version = {version}\n");
        places.push((path, text, plugin_of_version(version)));
    }
    for file in files.iter().take(1).chain(files.iter().skip(1).rev()) {
        let as_it_is = |plugin| (file.path.clone(), file.text.clone(), plugin);
        match file.version() {
            Some(version) => places.push(as_it_is(plugin_of_version(version))),
            None => {
                // Version 2 suits containerd 1 and 2 alike.
                let text = with_first_line(&file.text, "version = 2");
                places.push((file.path.clone(), text, plugin_of_version(2)));
                places.extend(PLUGINS.map(as_it_is));
            }
        }
    }
    places
}

/// A name that the last of the file's patterns matches.
fn drop_in_for(main: &ConfigFile) -> Option<PathBuf> {
    main.imports().iter().rev().find_map(|pattern| {
        let name = pattern.file_name()?.to_str()?;
        let path = pattern.with_file_name(name.replacen('*', DROP_IN, 1));
        let is_plain = !path.to_str()?.contains(['*', '?', '[']);
        (name.contains('*') && is_plain).then_some(path)
    })
}

fn by_hand(
    error: &anyhow::Error,
    files: &[ConfigFile],
    handler: &str,
    program: &str,
) -> anyhow::Error {
    let plugin = plugin_of_version(files.first().and_then(ConfigFile::version).unwrap_or(2));
    let table = dotted(&handler_keys(plugin, handler));
    anyhow!(
        "{error:#}; nothing has changed. Set {BINARY} = {program:?} below [{table}.options] \
         yourself, and check it with `containerd config dump`"
    )
}
