//! What containerd makes of its files. Its releases differ in that, so its own program is asked.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use toml::{Table, Value};

use super::files::{ConfigFile, PLUGINS, below, copy_below, load, plugin_of_version};
use crate::admin::install::daemon::edits::FileTexts;
use crate::admin::install::daemon::toml_text::dotted;
use crate::admin::install::engine::{Answer, ask};
use crate::admin::install::toml_values::{flattened, parse, value_at};
use crate::phrase::first_few;

pub(crate) const RUNC_SHIM: &str = "io.containerd.runc.v2";
pub(crate) const TYPE: &str = "runtime_type";
/// containerd takes this key in any letter case.
pub(crate) const BINARY: &str = "BinaryName";
const NEWEST_VERSION: i64 = 4;

/// Marks the error for files that only containerd could have read.
#[derive(Debug)]
pub(crate) struct ContainerdMissing;

impl fmt::Display for ContainerdMissing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("containerd is not on PATH, and only it can tell what its files mean")
    }
}

/// Each setting that has a value. Those of the runtimes stand below `containerd`, whichever plugin's
/// table has them.
pub(crate) struct Settings(BTreeMap<Vec<String>, Value>);

impl Settings {
    /// Of the files as they would be with these `edits`. None of them is touched.
    pub(crate) fn of(main: &Path, edits: &FileTexts) -> Result<Self> {
        let files = load(main, edits)?;
        let copies = tempfile::tempdir()?;
        copy_below(copies.path(), &files)?;
        let mut containerd = Command::new("containerd");
        containerd
            .arg("--config")
            .arg(below(copies.path(), main))
            .args(["config", "dump"]);
        match ask(&mut containerd) {
            Answer::Yes(dump) => Ok(Self::of_tables([
                parse(&dump).context("`containerd config dump`")?
            ])),
            Answer::No(reason) => bail!(
                "containerd says {}",
                reason.replace(&*copies.path().to_string_lossy(), "")
            ),
            Answer::Missing => Self::unaided(&files).context(ContainerdMissing),
        }
    }

    /// Only for the layouts that every release reads in one way.
    fn unaided(files: &[ConfigFile]) -> Result<Self> {
        let is_blank = |file: &ConfigFile| {
            !file.table.contains_key("plugins") && file.list("disabled_plugins").is_empty()
        };
        let version = match files {
            [only] if only.version().is_none() && is_blank(only) => 2,
            _ => common_version(files)
                .context("its files do not all state one version, from 2 to 4")?,
        };
        for plugin in PLUGINS {
            let files_with = |keys: &[&str]| {
                let tables = files.iter().filter_map(|it| value_at(&it.table, keys));
                tables.count()
            };
            let is_the_versions = plugin == plugin_of_version(version);
            ensure!(
                is_the_versions || files_with(&["plugins", plugin, "containerd"]) == 0,
                "{plugin} is not the table of version {version}"
            );
            ensure!(
                version > 2 || files_with(&["plugins", plugin]) < 2,
                "several files have the table {plugin}"
            );
        }
        let mut settings = Self::of_tables(files.iter().map(|file| file.table.clone()));
        // containerd 1 forgets its own handler once a file has any.
        let runtimes = owned(&["containerd", "runtimes"]);
        if version > 2 || !settings.0.keys().any(|keys| keys.starts_with(&runtimes)) {
            let keys = owned(&["containerd", "runtimes", "runc", TYPE]);
            settings.0.entry(keys).or_insert(RUNC_SHIM.into());
        }
        Ok(settings)
    }

    pub(crate) fn of_tables(tables: impl IntoIterator<Item = Table>) -> Self {
        let mut settings = BTreeMap::new();
        for (mut keys, value) in tables.into_iter().flat_map(flattened) {
            if matches!(&keys[..], [_, plugin, table, ..] if PLUGINS.contains(&plugin.as_str()) && table == "containerd")
            {
                keys.drain(..2);
            }
            settings.insert(keys, value);
        }
        // containerd 1 lists a handler's empty options only while no file sets any.
        let nothing = ["".into(), 0.into(), false.into(), Value::Array(Vec::new())];
        settings.retain(|keys, value| {
            !nothing.contains(value) && keys != &["version"] && keys != &["imports"]
        });
        Self(settings)
    }

    pub(crate) fn default_handler(&self) -> &str {
        self.text(&["containerd", "default_runtime_name"])
            .unwrap_or("runc")
    }

    pub(crate) fn type_of(&self, handler: &str) -> Option<&str> {
        self.text(&["containerd", "runtimes", handler, TYPE])
    }

    /// Each handler that names a program, with that program. Of two spellings, containerd runs the one
    /// that sorts last.
    pub(crate) fn programs(&self) -> BTreeMap<&str, &str> {
        let settings = self.0.iter();
        settings
            .filter_map(|(keys, value)| Some((handler_of_binary(keys)?, value.as_str()?)))
            .collect()
    }

    pub(crate) fn program_of(&self, handler: &str) -> Option<&str> {
        self.programs().get(handler).copied()
    }

    pub(crate) fn disables_cri(&self) -> bool {
        let disabled = self.0.get(&owned(&["disabled_plugins"]));
        let names = disabled.and_then(Value::as_array).into_iter().flatten();
        names
            .filter_map(Value::as_str)
            .any(|name| PLUGINS.contains(&name))
    }

    /// Names the settings that differ in `other`, apart from those that `install` makes.
    pub(crate) fn others_changed_in(&self, other: &Self) -> Option<String> {
        let mut changed = BTreeSet::from_iter(self.0.keys().chain(other.0.keys()));
        changed.retain(|&keys| {
            let (before, after) = (self.0.get(keys), other.0.get(keys));
            let states_the_type = keys.last().is_some_and(|key| key == TYPE)
                && before.is_none()
                && after == Some(&RUNC_SHIM.into());
            before != after && handler_of_binary(keys).is_none() && !states_the_type
        });
        (!changed.is_empty()).then(|| first_few(changed.iter().map(|keys| dotted(keys)), 4))
    }

    fn text(&self, keys: &[&str]) -> Option<&str> {
        self.0.get(&owned(keys))?.as_str()
    }
}

fn owned(keys: &[&str]) -> Vec<String> {
    keys.iter().map(ToString::to_string).collect()
}

pub(crate) fn common_version(files: &[ConfigFile]) -> Option<i64> {
    let version = files.first()?.version()?;
    let is_common = files.iter().all(|file| file.version() == Some(version));
    (is_common && (2..=NEWEST_VERSION).contains(&version)).then_some(version)
}

/// The handler's name, if these keys end in its `BinaryName`.
pub(crate) fn handler_of_binary(keys: &[String]) -> Option<&str> {
    match keys {
        [.., runtimes, handler, options, key]
            if runtimes == "runtimes"
                && options == "options"
                && key.eq_ignore_ascii_case(BINARY) =>
        {
            Some(handler)
        }
        _ => None,
    }
}
