//! What an engine's annotations say about a container.

use std::collections::BTreeMap;

use serde::Deserialize;

/// containerd's key, then CRI-O's.
const CONTAINER_TYPE: [&str; 2] = [
    "io.kubernetes.cri.container-type",
    "io.kubernetes.cri-o.ContainerType",
];
/// CRI-O sets these for every container.
const SET_BY_CRI_O_ALONE: [&str; 7] = [
    "Annotations",
    "ContainerID",
    "Labels",
    "LogPath",
    "Metadata",
    "Name",
    "SandboxName",
];

/// A label for a log, then containerd's key and CRI-O's.
const POD_NAMES: [(&str, [&str; 2]); 3] = [
    (
        "namespace",
        [
            "io.kubernetes.cri.sandbox-namespace",
            "io.kubernetes.pod.namespace",
        ],
    ),
    (
        "pod",
        ["io.kubernetes.cri.sandbox-name", "io.kubernetes.pod.name"],
    ),
    (
        "container",
        [
            "io.kubernetes.cri.container-name",
            "io.kubernetes.container.name",
        ],
    ),
];

/// A pod can add annotations but remove none, so nothing that it adds may override the engine's.
#[derive(Default, Deserialize)]
pub(crate) struct Annotations(BTreeMap<String, Option<String>>);

impl Annotations {
    pub(crate) fn is_kubernetes(&self) -> bool {
        let manager = self.get("io.container.manager");
        manager == Some("cri-o") || self.0.keys().any(|key| is_set_by_cri(key, manager))
    }

    pub(crate) fn is_podman(&self) -> bool {
        self.get("io.container.manager") == Some("libpod")
    }

    pub(crate) fn is_sandbox(&self) -> bool {
        let types: Vec<_> = CONTAINER_TYPE
            .iter()
            .filter_map(|key| self.get(key))
            .collect();
        !types.is_empty() && types.iter().all(|&kind| kind == "sandbox")
    }

    /// The namespace, pod and container, each with its label.
    pub(crate) fn pod(&self) -> Vec<(&'static str, String)> {
        let is_cri_o = self.get("io.container.manager") == Some("cri-o");
        let mut names = Vec::new();
        for (label, mut keys) in POD_NAMES {
            if is_cri_o {
                keys.reverse();
            }
            let name = keys.iter().find_map(|key| self.get(key));
            names.extend(name.map(|name| (label, name.to_owned())));
        }
        names
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.as_deref()
    }
}

fn is_set_by_cri(annotation: &str, manager: Option<&str>) -> bool {
    match annotation.strip_prefix("io.kubernetes.cri-o.") {
        // podman borrows some of CRI-O's keys, and `kube play` passes on any that a manifest has.
        Some(key) if manager == Some("libpod") => SET_BY_CRI_O_ALONE.contains(&key),
        // `podman kube generate` writes keys that end in `/NAME`.
        Some(key) => !key.contains('/') && !matches!(key, "TTY" | "Created"),
        None => annotation.starts_with("io.kubernetes.cri."),
    }
}
