//! podman's `containers.conf` and its drop-ins, read as podman reads them.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, anyhow};
use nix::unistd::geteuid;
use toml::de::{DeTable, DeValue};

use super::engine::{Answer, ask};
use super::files::{content_of, files_in, is_same_place, user_config_directory};
use crate::input_limits;

pub(crate) const DEFAULT_HOOK_DIRECTORIES: [&str; 2] = [
    "/usr/share/containers/oci/hooks.d",
    "/etc/containers/oci/hooks.d",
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
pub(crate) fn config_files(reader: Reader) -> Vec<PathBuf> {
    let with_drop_ins = |file: PathBuf, drop_ins: &str| {
        let drop_ins = files_in(&file.with_file_name(drop_ins), "conf");
        [vec![file], drop_ins].concat()
    };
    let mut files = vec![PathBuf::from("/usr/share/containers/containers.conf")];
    files.extend(with_drop_ins(
        "/etc/containers/containers.conf".into(),
        "containers.conf.d",
    ));
    if reader == Reader::Rootless || (reader == Reader::ThisUser && !geteuid().is_root()) {
        files.extend(with_drop_ins(
            "/etc/containers/containers.rootless.conf".into(),
            "containers.rootless.d",
        ));
    }
    if let (Reader::ThisUser, Ok(directory)) = (reader, config_directory(true)) {
        files.extend(with_drop_ins(
            directory.join("containers.conf"),
            "containers.conf.d",
        ));
    }
    files
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reader {
    Root,
    /// Any user but root, without files of their own.
    Rootless,
    ThisUser,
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
        let Some(list) = engine_key(&file, "hooks_dir").and_then(DeValue::as_array) else {
            return Ok(());
        };
        let mut listed = Vec::new();
        for item in list {
            listed.extend(item.get_ref().as_str().map(PathBuf::from));
            let append = item.get_ref().get("append");
            if let Some(appends) = append.and_then(|it| it.get_ref().as_bool()) {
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
    config_files(Reader::ThisUser)
        .iter()
        .rev()
        .find_map(|path| {
            let content = content_of(path);
            let file = parse(path, &content).ok()?;
            Some(engine_key(&file, "cgroup_manager")?.as_str()?.to_owned())
        })
}

fn parse<'a>(path: &Path, content: &'a [u8]) -> Result<DeTable<'a>> {
    let table = DeTable::parse(input_limits::text(content, path)?).map_err(|error| {
        let (path, cause) = (path.display(), error.message());
        anyhow!("{path} is not valid TOML ({cause}); correct it first")
    })?;
    Ok(table.into_inner())
}

/// To podman, letter case makes no difference in a table's name or a key.
fn engine_key<'a, 'text>(file: &'a DeTable<'text>, key: &str) -> Option<&'a DeValue<'text>> {
    let mut found = None;
    for (name, table) in file {
        if name.get_ref().eq_ignore_ascii_case("engine") {
            let mut keys = table.get_ref().as_table().into_iter().flatten();
            let entry = keys.find(|(name, _)| name.get_ref().eq_ignore_ascii_case(key));
            found = entry.map(|(_, value)| value.get_ref()).or(found);
        }
    }
    found
}
