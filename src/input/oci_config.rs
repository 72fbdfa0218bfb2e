//! The parts of an OCI config that concern the hook. The rest is not parsed, so nothing in it can fail a start.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::{DeserializeOwned, Deserializer, Visitor};

use crate::model::{Container, DeviceNumber, DeviceRule, NODE_DIR, Network, Passed, is_file_name};
use crate::request::Variables;

/// Parses a JSON object in which bytes that are not UTF-8 do no harm.
pub(super) fn parse_leniently<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_start_matches('\u{feff}');
    ensure!(text.trim_start().starts_with('{'), "not a JSON object");
    Ok(serde_json::from_str(text)?)
}

/// `process.env` alone: all that a container without a request makes the hook read.
pub fn variables(config: &[u8]) -> Result<Variables> {
    #[derive(Deserialize)]
    struct Config {
        process: Option<Process>,
    }
    #[derive(Deserialize)]
    struct Process {
        env: Option<Vec<Bytes>>,
    }
    let config: Config = parse_leniently(config)?;
    let mut variables = Variables::default();
    for assignment in config
        .process
        .and_then(|process| process.env)
        .unwrap_or_default()
    {
        variables.assign(&assignment.0);
    }
    Ok(variables)
}

/// A JSON string that may hold half of a surrogate pair, which a `String` refuses.
#[derive(Default)]
struct Bytes(Vec<u8>);

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(Self::default())
    }
}

impl Visitor<'_> for Bytes {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self, E> {
        Ok(Self(bytes.to_vec()))
    }
}

/// Go writes `null` for an empty list or an unset part.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Config {
    root: Option<Root>,
    #[serde(deserialize_with = "or_default")]
    process: Process,
    #[serde(deserialize_with = "or_default")]
    mounts: Vec<Mount>,
    #[serde(deserialize_with = "or_default")]
    annotations: BTreeMap<String, String>,
    #[serde(deserialize_with = "or_default")]
    linux: Linux,
}

#[derive(Deserialize)]
struct Root {
    path: PathBuf,
}

#[derive(Default, Deserialize)]
struct Process {
    user: Option<User>,
    capabilities: Option<Capabilities>,
}

#[derive(Deserialize)]
struct User {
    uid: Option<u32>,
}

#[derive(Deserialize)]
struct Capabilities {
    bounding: Option<Vec<String>>,
    effective: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Mount {
    destination: PathBuf,
    source: Option<PathBuf>,
    r#type: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Linux {
    #[serde(deserialize_with = "or_default")]
    namespaces: Vec<Namespace>,
    #[serde(deserialize_with = "or_default")]
    devices: Vec<Device>,
    resources: Option<Resources>,
    cgroups_path: Option<String>,
}

#[derive(Deserialize)]
struct Namespace {
    r#type: String,
    path: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Resources {
    devices: Option<Vec<Device>>,
}

/// A node or a cgroup rule. oci-spec's types refuse values that runtimes take, such as an empty `type`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Device {
    path: PathBuf,
    r#type: Option<String>,
    major: Option<i64>,
    minor: Option<i64>,
    allow: bool,
    access: Option<String>,
}

impl Config {
    pub fn parse(config: &[u8]) -> Result<Self> {
        parse_leniently(config)
    }

    pub fn rootfs(&self, bundle: &Path) -> Result<PathBuf> {
        let root = self
            .root
            .as_ref()
            .filter(|root| !root.path.as_os_str().is_empty());
        Ok(bundle.join(&root.context("the config has no root.path")?.path))
    }

    pub fn cgroups_path(&self) -> Option<&str> {
        self.linux
            .cgroups_path
            .as_deref()
            .filter(|path| !path.is_empty())
    }

    /// Those of `proc`, `dev` and `sys` that the runtime is told to mount.
    pub fn system_mounts(&self) -> Vec<&'static str> {
        ["proc", "dev", "sys"]
            .into_iter()
            .filter(|name| self.mount_on(&format!("/{name}")).is_some())
            .collect()
    }

    /// The network namespace that the container's sysfs will show, unless that is the runtime's.
    pub fn network(&self) -> Option<Network> {
        self.mount_on("/sys")
            .filter(|mount| mount.r#type.as_deref() == Some("sysfs"))?;
        let path = self
            .namespace("network")?
            .path
            .clone()
            .filter(|path| !path.as_os_str().is_empty());
        Some(path.map_or(Network::New, Network::Existing))
    }

    pub fn container(&self, runtime_is_root: bool) -> Container {
        Container {
            oci: true,
            kubernetes: self.is_kubernetes(),
            privileged: runtime_is_root && self.namespace("user").is_none() && self.has_sys_admin(),
            passed: self.passed(),
            ..Container::default()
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

    fn has_sys_admin(&self) -> bool {
        let Some(capabilities) = &self.process.capabilities else {
            return false;
        };
        let is_sys_admin = |name: &String| {
            matches!(
                &*name.to_ascii_uppercase(),
                "CAP_SYS_ADMIN" | "SYS_ADMIN" | "ALL"
            )
        };
        let has = |set: &Option<Vec<String>>| set.iter().flatten().any(is_sys_admin);
        // Root gains its whole bounding set when it executes the container's program.
        let is_root = self
            .process
            .user
            .as_ref()
            .and_then(|user| user.uid)
            .unwrap_or(0)
            == 0;
        has(&capabilities.effective) || (is_root && has(&capabilities.bounding))
    }

    /// A pod can add annotations but remove none, so only what is present counts, and nothing overrides it.
    fn is_kubernetes(&self) -> bool {
        let manager = self
            .annotations
            .get("io.container.manager")
            .map(String::as_str);
        let is_from_cri = |key: &String| match key.strip_prefix("io.kubernetes.cri-o.") {
            // podman borrows these four from CRI-O, which sets many more.
            Some("TTY" | "Created") => false,
            Some("ContainerType" | "SandboxID") => manager != Some("libpod"),
            Some(_) => true,
            None => key.starts_with("io.kubernetes.cri."),
        };
        manager == Some("cri-o") || self.annotations.keys().any(is_from_cri)
    }

    fn passed(&self) -> Passed {
        let node_name = |path: &Path| {
            Some(path.strip_prefix(NODE_DIR).ok()?.to_str()?.to_owned())
                .filter(|name| is_file_name(name))
        };
        let number = |device: &Device| {
            let part = |part: Option<i64>| u32::try_from(part.unwrap_or(0)).ok();
            Some(DeviceNumber {
                major: part(device.major)?,
                minor: part(device.minor)?,
            })
        };
        let is_from_host = |mount: &&Mount| mount.source.as_ref() == Some(&mount.destination);

        let mut passed = Passed::default();
        for device in self
            .linux
            .devices
            .iter()
            .filter(|device| matches!(device.r#type.as_deref(), Some("c" | "u")))
        {
            passed
                .named
                .extend(node_name(&device.path).zip(number(device).map(Some)));
        }
        passed.named.extend(
            self.mounts
                .iter()
                .filter(is_from_host)
                .filter_map(|it| Some((node_name(&it.destination)?, None))),
        );
        passed.whole_directory = self
            .mount_on(NODE_DIR)
            .or(self.mount_on("/dev"))
            .filter(is_from_host)
            .is_some();
        let rules = self
            .linux
            .resources
            .iter()
            .flat_map(|resources| resources.devices.iter().flatten());
        passed.rules = rules
            .filter(|rule| matches!(rule.r#type.as_deref(), None | Some("" | "a" | "c")))
            .map(|rule| DeviceRule {
                allow: rule.allow,
                // Docker writes -1 for any number.
                major: rule.major.filter(|&major| major >= 0),
                minor: rule.minor.filter(|&minor| minor >= 0),
                access: rule.access.clone().unwrap_or_else(|| "rwm".to_owned()),
            })
            .collect();
        passed
    }
}
