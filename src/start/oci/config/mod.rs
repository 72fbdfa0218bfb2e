//! The parts of an OCI config that concern the hook. The rest is not parsed, so nothing in it can
//! fail a start.

mod nodes;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use nix::unistd::{Gid, Uid};
use serde::Deserialize;
use serde::de::IgnoredAny;

use self::nodes::Device;
pub(crate) use self::nodes::node_name;
use super::annotations::Annotations;
use super::hooks::Hooks;
use super::json::{or_default, parse_object};
use super::process::Process;
use crate::check::step::BEFORE_COMMAND;
use crate::host::Network;
use crate::process::User;
use crate::start::request::{Container, GpuSigns, Passed, Platform, StepCaller};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Config {
    root: Option<Root>,
    hostname: Option<String>,
    #[serde(deserialize_with = "or_default")]
    process: Process,
    #[serde(deserialize_with = "or_default")]
    mounts: Vec<Mount>,
    #[serde(deserialize_with = "or_default")]
    annotations: Annotations,
    #[serde(deserialize_with = "or_default")]
    pub hooks: Hooks,
    #[serde(deserialize_with = "or_default")]
    linux: Linux,
}

#[derive(Deserialize)]
struct Root {
    path: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Mount {
    destination: PathBuf,
    source: Option<PathBuf>,
    r#type: Option<String>,
    #[serde(deserialize_with = "or_default")]
    options: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Linux {
    #[serde(deserialize_with = "or_default")]
    namespaces: Vec<Namespace>,
    #[serde(deserialize_with = "or_default")]
    devices: Vec<Device>,
    #[serde(deserialize_with = "or_default")]
    resources: Resources,
    #[serde(deserialize_with = "or_default")]
    net_devices: BTreeMap<String, IgnoredAny>,
    #[serde(deserialize_with = "or_default")]
    uid_mappings: Vec<IdMapping>,
    #[serde(deserialize_with = "or_default")]
    gid_mappings: Vec<IdMapping>,
    #[serde(deserialize_with = "or_default")]
    seccomp: Seccomp,
    cgroups_path: Option<String>,
    mount_label: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct IdMapping {
    #[serde(rename = "containerID")]
    first_inside: u32,
    #[serde(rename = "hostID")]
    first_outside: u32,
    size: u32,
}

#[derive(Deserialize)]
struct Namespace {
    r#type: String,
    path: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    #[serde(deserialize_with = "or_default")]
    devices: Vec<Device>,
    #[serde(deserialize_with = "or_default")]
    pids: Pids,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pids {
    limit: serde_json::Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Seccomp {
    #[serde(deserialize_with = "or_default")]
    default_action: String,
}

impl Config {
    pub(crate) fn parse(config: &[u8]) -> Result<Self> {
        parse_object(config)
    }

    pub(crate) fn rootfs(&self, bundle: &Path) -> Result<PathBuf> {
        match &self.root {
            Some(root) if !root.path.as_os_str().is_empty() => Ok(bundle.join(&root.path)),
            _ => bail!("the config has no root.path"),
        }
    }

    pub(crate) fn cgroups_path(&self) -> Option<&str> {
        self.linux
            .cgroups_path
            .as_deref()
            .filter(|path| !path.is_empty())
    }

    /// The SELinux label of the files that are made for the container.
    pub(crate) fn mount_label(&self) -> Option<&str> {
        self.linux
            .mount_label
            .as_deref()
            .filter(|it| !it.is_empty())
    }

    /// Those of `proc`, `dev` and `sys` that the runtime is told to mount.
    pub(crate) fn system_mounts(&self) -> Vec<&'static str> {
        let mut names = vec!["proc", "dev", "sys"];
        names.retain(|name| self.mount_on(&format!("/{name}")).is_some());
        names
    }

    /// The container's network namespace, unless that is the runtime's.
    pub(crate) fn network(&self) -> Option<Network> {
        match &self.namespace("network")?.path {
            Some(path) if !path.as_os_str().is_empty() => Some(Network::Existing(path.clone())),
            _ => Some(Network::New),
        }
    }

    /// Whether its network exists already, with the interfaces that the runtime is to move there.
    pub(crate) fn has_its_network(&self) -> bool {
        self.network() != Some(Network::New) && self.linux.net_devices.is_empty()
    }

    /// Whether its `/sys` is a new sysfs, which shows its own network, and not the host's bound in.
    pub(crate) fn has_own_sysfs(&self) -> bool {
        self.mount_on("/sys")
            .is_some_and(|mount| mount.r#type.as_deref() == Some("sysfs"))
    }

    pub(crate) fn container(&self, runtime_is_root: bool) -> Container {
        let is_in_hosts_user_namespace = runtime_is_root && self.namespace("user").is_none();
        let (passed, uses_cdi) = (self.passed(), self.hooks.has_one_from_cdi_spec());
        let platform = if self.is_kubernetes() {
            Platform::Kubernetes
        } else {
            Platform::Oci
        };
        Container {
            is_sandbox: self.annotations.is_sandbox(),
            is_privileged_pod: platform == Platform::Kubernetes && passed.allows_every_device(),
            uses_cdi,
            memlock: self.process.memlock_limit(),
            // Only a capability in the host's user namespace lifts a limit.
            is_memlock_lifted: match is_in_hosts_user_namespace {
                true => self.process.has_ipc_lock(),
                false => Some(false),
            },
            promised: if uses_cdi {
                passed.clone()
            } else {
                Passed::default()
            },
            passed,
            gpus: GpuSigns::Config(self.gpu_nodes()),
            user: self.user().filter(|_| runtime_is_root),
            step_caller: self.step_caller(),
            is_run_by_podman: self.annotations.is_podman(),
            has_terminal: self.process.terminal,
            termination_log: self.termination_log(),
            plugins_socket: self.hooks.plugins_socket(),
            ..Container::new(
                platform,
                is_in_hosts_user_namespace && self.process.has_sys_admin(),
            )
        }
    }

    /// Who its process is to the runtime's files. `None` for root, and for a user whom file modes may not stop.
    pub(crate) fn user(&self) -> Option<User> {
        let ids = self.process.ordinary_user()?;
        let group = |id| id_outside(id, &self.linux.gid_mappings).map(Gid::from_raw);
        Some(User {
            uid: Uid::from_raw(id_outside(ids.uid, &self.linux.uid_mappings)?),
            gid: group(ids.gid)?,
            groups: ids
                .additional_gids
                .iter()
                .copied()
                .filter_map(group)
                .collect(),
        })
    }

    pub(crate) fn doubtful_workdir(&self) -> Option<&Path> {
        self.process.doubtful_workdir()
    }

    /// A start hook is a second process, with calls that the container's own program may not make.
    pub(crate) fn may_kill_start_hook(&self) -> bool {
        // runc's threads count too.
        const FEW_PROCESSES: i64 = 32;
        let limit = self.linux.resources.pids.limit.as_i64();
        let for_unlisted_calls = &self.linux.seccomp.default_action;
        limit.is_some_and(|limit| (1..FEW_PROCESSES).contains(&limit))
            || ["KILL", "TRAP"]
                .iter()
                .any(|it| for_unlisted_calls.contains(it))
    }

    /// The mount that holds `path`: where it goes, and its source.
    pub(crate) fn mount_above(&self, path: &Path) -> Option<(&Path, Option<&Path>)> {
        let mount = self
            .mounts
            .iter()
            .rfind(|it| path.starts_with(&it.destination))?;
        Some((&mount.destination, mount.source.as_deref()))
    }

    /// Docker gives a pod no annotation, but the kubelet names the cgroup under every engine:
    /// `/kubepods/podUID/ID`, or `kubepods-podUID.slice:docker:ID`.
    fn is_kubernetes(&self) -> bool {
        let names = self.cgroups_path().unwrap_or_default().split(['/', '-']);
        let mut below_kubepods = names.skip_while(|name| *name != "kubepods");
        self.annotations.is_kubernetes() || below_kubepods.any(|name| name.starts_with("pod"))
    }

    fn step_caller(&self) -> Option<StepCaller> {
        if self
            .process
            .args
            .iter()
            .take(BEFORE_COMMAND.len())
            .eq(BEFORE_COMMAND)
        {
            return Some(StepCaller::Command);
        }
        self.hooks.has_step().then_some(StepCaller::StartHook)
    }

    /// The kubelet keeps it at `pods/UID/containers/NAME/ID`, wherever the pod has it mounted.
    fn termination_log(&self) -> Option<PathBuf> {
        let is_named = |path: &Path, levels_up, name| {
            path.ancestors()
                .nth(levels_up)
                .is_some_and(|it| it.ends_with(name))
        };
        // A read-only volume of such a name must not become writable.
        let writable = self
            .mounts
            .iter()
            .filter(|mount| !mount.options.iter().any(|it| it == "ro" || it == "rro"));
        let mut sources = writable.filter_map(|mount| mount.source.as_deref());
        let source =
            sources.rfind(|path| is_named(path, 2, "containers") && is_named(path, 4, "pods"))?;
        self.is_kubernetes().then(|| source.to_owned())
    }

    /// Kubernetes's names for the container, each with its label.
    pub(crate) fn pod(&self) -> Vec<(&'static str, String)> {
        self.annotations.pod()
    }

    /// podman tells precreate no id, but keeps the container's files in `ID/userdata`.
    pub(crate) fn likely_id(&self) -> Option<String> {
        let mount = self.mount_on("/run/.containerenv");
        let directory = mount.and_then(|mount| mount.source.as_deref()?.ancestors().nth(2));
        let path = directory.or(self.cgroups_path().map(Path::new));
        match path.and_then(Path::file_name) {
            Some(name) => Some(name.to_string_lossy().into_owned()),
            None => self.hostname.clone(),
        }
    }

    fn namespace(&self, kind: &str) -> Option<&Namespace> {
        self.linux
            .namespaces
            .iter()
            .find(|namespace| namespace.r#type == kind)
    }

    fn mount_on(&self, destination: &str) -> Option<&Mount> {
        self.mounts
            .iter()
            .rfind(|mount| mount.destination == Path::new(destination))
    }
}

fn id_outside(id: u32, mappings: &[IdMapping]) -> Option<u32> {
    if mappings.is_empty() {
        return Some(id);
    }
    mappings.iter().find_map(|mapping| {
        let offset = id
            .checked_sub(mapping.first_inside)
            .filter(|it| *it < mapping.size)?;
        mapping.first_outside.checked_add(offset)
    })
}
