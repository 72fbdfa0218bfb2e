//! The device nodes that an OCI config gives its container: those of RDMA devices, and of GPUs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{Config, Mount};
use crate::host::{DeviceNumber, NODE_DIR, Node, is_file_name, number_after};
use crate::start::request::{DeviceRule, GpuNodes, Passed};
use crate::start::view::NewNode;

/// A node or a cgroup rule. Runtimes take values that the specification does not, such as an empty
/// `type`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Device {
    path: PathBuf,
    r#type: Option<String>,
    major: Option<i64>,
    minor: Option<i64>,
    file_mode: Option<u32>,
    allow: bool,
    access: Option<String>,
}

impl Config {
    pub(crate) fn passed(&self) -> Passed {
        let directory_mount = self.mount_on(NODE_DIR).or(self.mount_on("/dev"));
        let mut passed = Passed {
            whole_directory: directory_mount.is_some_and(Mount::is_from_host),
            rules: self
                .linux
                .resources
                .devices
                .iter()
                .filter_map(Device::as_rule)
                .collect(),
            ..Passed::default()
        };
        let own_nodes = self.hooks.nodes_that_may_be_ours();
        for device in &self.linux.devices {
            if let (Some(name), Some(number)) = (node_name(&device.path), device.character_number())
            {
                let is_ours = own_nodes.contains(name.as_str())
                    && device.file_mode.map(|mode| mode & 0o777) == Some(NewNode::MODE);
                if !is_ours {
                    passed.made_to_order.insert(name.clone());
                }
                passed.named.insert(name, Some(number));
            }
        }
        for mount in self.mounts.iter().filter(|mount| mount.is_from_host()) {
            if let Some(name) = node_name(&mount.destination) {
                passed.named.insert(name, None);
            }
        }
        if self.is_kubernetes() && passed.allows_every_device() {
            passed.singled_out = self.verbs_nodes_singled_out(&passed.rules);
        }
        passed
    }

    /// containerd lists a device plugin's nodes, and then all of the host's. CDI and CRI-O give theirs
    /// a rule of their own, after the one that allows all.
    fn verbs_nodes_singled_out(&self, rules: &[DeviceRule]) -> BTreeSet<String> {
        let after_all = rules
            .iter()
            .rev()
            .take_while(|rule| !rule.allows_every_device());
        let allowing = after_all.filter(|rule| rule.allow);
        let with_rule: BTreeSet<_> = allowing.filter_map(|it| it.major.zip(it.minor)).collect();
        let (mut listed, mut singled_out) = (BTreeSet::new(), BTreeSet::new());
        for device in &self.linux.devices {
            let Some(name) = node_name(&device.path).filter(|it| Node::is_verbs_name(it)) else {
                continue;
            };
            let number = device.major.zip(device.minor);
            if !listed.insert(name.clone()) || number.is_some_and(|it| with_rule.contains(&it)) {
                singled_out.insert(name);
            }
        }
        singled_out
    }

    /// Whether it gives the container a node directly in `/dev` whose name starts with `prefix`.
    pub(crate) fn passes_node_like(&self, prefix: &str) -> bool {
        let start = format!("/dev/{prefix}");
        let devices = self.linux.devices.iter().map(|device| &device.path);
        let mut paths = devices.chain(self.mounts.iter().map(|mount| &mount.destination));
        self.mount_on("/dev").is_some_and(Mount::is_from_host)
            || paths.any(|path| path.to_string_lossy().starts_with(&start))
    }

    pub(super) fn gpu_nodes(&self) -> GpuNodes {
        let mut nodes = GpuNodes {
            has_nvidias_hook: self.hooks.has_nvidias(),
            named_by_mounts: self.mounts.iter().filter_map(Mount::named_gpu).collect(),
            every_render_node: self.mount_on("/dev/dri").is_some_and(Mount::is_from_host),
            ..GpuNodes::default()
        };
        for number in self
            .linux
            .devices
            .iter()
            .filter_map(Device::character_number)
        {
            match (number.major, number.minor) {
                // The last two are nvidia-modeset and nvidiactl.
                (195, minor @ ..254) => nodes.nvidia_minors.insert(minor),
                (226, minor) => nodes.render_minors.insert(minor),
                _ => continue,
            };
        }
        // A rootless engine mounts the nodes instead.
        for source in self
            .mounts
            .iter()
            .filter_map(|it| it.source.as_ref()?.to_str())
        {
            nodes
                .nvidia_minors
                .extend(number_after("/dev/nvidia", source));
            nodes
                .render_minors
                .extend(number_after("/dev/dri/renderD", source));
        }
        nodes
    }
}

/// `uverbs3`, for `/dev/infiniband/uverbs3`.
pub(crate) fn node_name(path: &Path) -> Option<String> {
    let name = path.strip_prefix(NODE_DIR).ok()?.to_str()?;
    is_file_name(name).then(|| name.to_owned())
}

impl Mount {
    /// NVIDIA's device plugin can name each GPU by a mount of `/dev/null`, which no image can make.
    fn named_gpu(&self) -> Option<String> {
        let name = self
            .destination
            .strip_prefix("/var/run/nvidia-container-devices")
            .ok()?
            .to_str()?;
        // What else lies in a directory there, such as `imex/0`, is no GPU.
        let name = name
            .strip_prefix("cdi/")
            .map_or(Some(name), |cdi| Some(cdi.split_once("/gpu/")?.1))?;
        let is_gpu =
            self.source.as_deref() == Some(Path::new("/dev/null")) && !name.starts_with("imex/");
        is_gpu.then(|| name.to_owned())
    }

    fn is_from_host(&self) -> bool {
        self.source.as_ref() == Some(&self.destination)
    }
}

impl Device {
    fn character_number(&self) -> Option<DeviceNumber> {
        if !matches!(self.r#type.as_deref(), Some("c" | "u")) {
            return None;
        }
        Some(DeviceNumber {
            major: self.major.unwrap_or(0).try_into().ok()?,
            minor: self.minor.unwrap_or(0).try_into().ok()?,
        })
    }

    /// `None` for a rule that covers no character device.
    fn as_rule(&self) -> Option<DeviceRule> {
        if !matches!(self.r#type.as_deref(), None | Some("" | "a" | "c")) {
            return None;
        }
        Some(DeviceRule {
            allow: self.allow,
            // Docker writes -1 for any number.
            major: self.major.filter(|&major| major >= 0),
            minor: self.minor.filter(|&minor| minor >= 0),
            access: self.access.as_deref().unwrap_or("rwm").to_owned(),
        })
    }
}
