//! containerd's runtime handlers, each of which says what runs a container.

use toml_edit::{DocumentMut, Item};

use super::containerd_files::{File, PLUGINS};
use super::launcher::is_wrapper;
use super::toml_text::item_at;

pub(crate) const RUNC_SHIM: &str = "io.containerd.runc.v2";
pub(crate) const TYPE: &str = "runtime_type";
pub(crate) const BINARY: &str = "BinaryName";

/// The default handler, as all the files together set it.
pub(crate) struct Handler {
    pub name: String,
    pub runtime_type: Option<String>,
    pub binary: Option<String>,
}

impl Handler {
    pub(crate) fn of(files: &[File]) -> Self {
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

    pub(crate) fn binary_in<'a>(&self, file: &'a File) -> Option<&'a str> {
        let keys = ["containerd", "runtimes", &self.name, "options", BINARY];
        file.get(&keys)?.as_str()
    }

    pub(crate) fn has_type_in(&self, file: &File) -> bool {
        let found = file.get(&["containerd", "runtimes", &self.name, TYPE]);
        found
            .and_then(Item::as_str)
            .is_some_and(|it| !it.is_empty())
    }
}

/// Each with the name of the plugin below which it stands.
pub(crate) fn handlers_with_wrapper(document: &DocumentMut) -> Vec<(&'static str, String)> {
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

pub(crate) fn binary_of(handler: &Item) -> Option<&str> {
    handler.get("options")?.get(BINARY)?.as_str()
}
