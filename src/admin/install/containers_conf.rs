//! podman's `containers.conf` and its drop-ins, read as podman reads them.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use nix::unistd::geteuid;
use toml::{Table, Value};

use super::engine::{Answer, ask};
use super::files::{content_of, files_in, is_same_place, user_config_directory};
use super::toml_values;
use crate::input_limits;

pub(crate) const DEFAULT_HOOK_DIRECTORIES: [&str; 2] = [
    "/usr/share/containers/oci/hooks.d",
    "/etc/containers/oci/hooks.d",
];

/// podman's own list, in its order.
const RUNTIME_DIRECTORIES: [&str; 6] = [
    "/usr/bin",
    "/usr/sbin",
    "/usr/local/bin",
    "/usr/local/sbin",
    "/sbin",
    "/bin",
];

pub(crate) fn config_directory(for_user: bool) -> Result<PathBuf> {
    if for_user {
        Ok(user_config_directory()?.join("containers"))
    } else {
        Ok("/etc/containers".into())
    }
}

/// The files, in the order in which podman reads them: for root, or else for another user, who may be
/// this one.
pub(crate) fn config_files(user: PodmanUser) -> Vec<PathBuf> {
    let with_drop_ins = |file: PathBuf, drop_ins: &str| {
        let drop_ins = files_in(&file.with_file_name(drop_ins), "conf");
        [vec![file], drop_ins].concat()
    };
    let mut files = vec![PathBuf::from("/usr/share/containers/containers.conf")];
    files.extend(with_drop_ins(
        "/etc/containers/containers.conf".into(),
        "containers.conf.d",
    ));
    if user == PodmanUser::Rootless || (user == PodmanUser::Current && !geteuid().is_root()) {
        files.extend(with_drop_ins(
            "/etc/containers/containers.rootless.conf".into(),
            "containers.rootless.d",
        ));
    }
    if let (PodmanUser::Current, Ok(directory)) = (user, config_directory(true)) {
        files.extend(with_drop_ins(
            directory.join("containers.conf"),
            "containers.conf.d",
        ));
    }
    files
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PodmanUser {
    Root,
    /// Any user but root, without files of their own.
    Rootless,
    Current,
}

/// Whether podman takes `{append = true}` in a list. Before 4.8, it would no longer start.
pub(crate) fn podman_can_append() -> Result<bool> {
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(b"[engine]\nhooks_dir = [{append = true}]\n")?;
    let answer = ask(Command::new("podman")
        .arg("--version")
        .env("CONTAINERS_CONF", file.path()));
    Ok(matches!(answer, Answer::Yes(_)))
}

/// The value of `hooks_dir` as one file after another changes it.
#[derive(Default)]
pub(crate) struct HooksDir {
    /// `None` while no file has set it.
    pub directories: Option<Vec<PathBuf>>,
    /// Once a list holds `{append = true}`, it and the later ones add to the earlier.
    appends: bool,
    /// The last file that has thrown the earlier value away.
    pub replaced_by: Option<PathBuf>,
}

impl HooksDir {
    pub(crate) fn after(files: &[PathBuf]) -> Result<Self> {
        let mut value = Self::default();
        for path in files {
            value.read(path, &content_of(path))?;
        }
        Ok(value)
    }

    pub(crate) fn read(&mut self, path: &Path, content: &[u8]) -> Result<()> {
        let file = parse(path, content)?;
        let Some(list) = engine_key(&file, "hooks_dir").and_then(Value::as_array) else {
            return Ok(());
        };
        let mut listed = Vec::new();
        for item in list {
            listed.extend(item.as_str().map(PathBuf::from));
            if let Some(appends) = item.get("append").and_then(Value::as_bool) {
                self.appends = appends;
            }
        }
        if self.appends {
            listed = [self.or_default(), listed].concat();
        } else {
            self.replaced_by = Some(path.to_owned());
        }
        self.directories = Some(listed);
        Ok(())
    }

    pub(crate) fn or_default(&self) -> Vec<PathBuf> {
        let defaults = || DEFAULT_HOOK_DIRECTORIES.map(PathBuf::from).into();
        self.directories.clone().unwrap_or_else(defaults)
    }

    pub(crate) fn lists(&self, wanted: &Path) -> bool {
        let mut listed = self.directories.iter().flatten();
        listed.any(|directory| is_same_place(directory, wanted))
    }
}

pub(crate) fn cgroup_manager() -> Option<String> {
    let files = config_files(PodmanUser::Current);
    files.iter().rev().find_map(|path| {
        let file = parse(path, &content_of(path)).ok()?;
        Some(engine_key(&file, "cgroup_manager")?.as_str()?.to_owned())
    })
}

/// Where podman looks for the runtime of this name, once it has read `files`.
pub(super) fn runtime_paths(name: &str, files: &[PathBuf]) -> Result<Vec<PathBuf>> {
    for path in files.iter().rev() {
        let file = parse(path, &content_of(path))?;
        let list = engine_key(&file, "runtimes").and_then(|it| it.get(name)?.as_array());
        if let Some(list) = list {
            return Ok(list
                .iter()
                .filter_map(Value::as_str)
                .map(PathBuf::from)
                .collect());
        }
    }
    Ok(RUNTIME_DIRECTORIES
        .map(|it| Path::new(it).join(name))
        .into())
}

fn parse(path: &Path, content: &[u8]) -> Result<Table> {
    toml_values::parse(input_limits::text(content, path)?)
        .with_context(|| format!("correct {} first", path.display()))
}

/// To podman, letter case makes no difference in a table's name or a key.
fn engine_key<'a>(file: &'a Table, key: &str) -> Option<&'a Value> {
    let tables = values_named(file, "engine").filter_map(Value::as_table);
    tables.filter_map(|it| values_named(it, key).next()).last()
}

fn values_named<'a>(table: &'a Table, name: &str) -> impl Iterator<Item = &'a Value> {
    let entries = table.iter();
    entries.filter_map(|(key, value)| key.eq_ignore_ascii_case(name).then_some(value))
}
