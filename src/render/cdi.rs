//! A CDI spec, from the plan for "everything that the policy allows".

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::config_edits::FinishHook;
use crate::model::{Container, Device, DeviceNumber, Inventory, NODE_DIR, Passed, RDMA_CM};
use crate::phrase::quote;
use crate::plan::{self, Bind, Expectation};
use crate::policy::{OnUnavailable, Policy};
use crate::request::{GIVEN_DEVICES, Scope, Selection, Variables};
use crate::select;

pub const KIND: &str = "rdma-hook.io/hca";

#[derive(Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    cdi_version: String,
    pub kind: String,
    devices: Vec<SpecDevice>,
    container_edits: Edits,
}

#[derive(Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct SpecDevice {
    name: String,
    container_edits: Edits,
}

#[derive(Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Edits {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    env: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    device_nodes: Vec<DeviceNode>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    hooks: Vec<Hook>,
}

#[derive(Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct DeviceNode {
    path: String,
    r#type: String,
    major: u32,
    minor: u32,
    file_mode: u32,
    permissions: String,
}

#[derive(Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Hook {
    hook_name: String,
    path: String,
    args: Vec<String>,
    env: Vec<String>,
}

impl Spec {
    /// The spec, and warnings about what it leaves out.
    pub fn of(
        inventory: &Inventory,
        policy: &Policy,
        finish: &FinishHook,
    ) -> Result<(Self, Vec<String>)> {
        // With CDI the runtime does the passing, and `finish` judges what is unavailable when a container starts.
        let policy = &Policy {
            grant: Some(true),
            on_unavailable: OnUnavailable::Skip,
            ..policy.clone()
        };
        let container = Container {
            oci: true,
            ..Container::default()
        };
        let request = Variables::default().request_for(Scope::AllVendors, Selection::all())?;
        let verdicts = select::select(inventory, &request, policy, &container)?;
        let plan = plan::plan(inventory, &verdicts, &request, policy, &container)?;

        let binds: HashMap<_, _> = plan
            .binds
            .iter()
            .map(|bind| (bind.name.as_str(), bind))
            .collect();
        let given = |members: Vec<bool>| -> Vec<&Device> {
            let devices = inventory.devices.iter().zip(&plan.outcomes).zip(members);
            devices
                .filter(|((_, outcome), member)| *member && outcome.is_given())
                .map(|((device, _), _)| device)
                .collect()
        };
        let all = given(vec![true; inventory.devices.len()]);
        let mut by_address: BTreeMap<&str, Vec<&Device>> = BTreeMap::new();
        for &device in all.iter().filter(|device| !device.function.is_parentless()) {
            by_address
                .entry(device.function.address())
                .or_default()
                .push(device);
        }
        let mut entries: Vec<(&str, Vec<&Device>)> = vec![("all", all.clone())];
        entries.extend(all.iter().map(|&device| (device.name(), vec![device])));
        entries.extend(by_address);
        for (name, group) in &policy.groups {
            entries.push((
                name,
                given(select::usable_members(inventory, group, policy)?),
            ));
        }

        let offers_nothing = "the spec offers no device; `rdma-hook plan all` tells why".to_owned();
        let mut warnings = Vec::from_iter(
            plan.warning
                .clone()
                .map(|it| if all.is_empty() { offers_nothing } else { it }),
        );
        let mut names = HashSet::new();
        let mut devices = Vec::new();
        for (name, members) in entries {
            if is_device_name(name) && names.insert(name) {
                devices.push(SpecDevice {
                    name: name.to_owned(),
                    container_edits: edits_for(&members, &binds),
                });
            } else {
                warnings.push(format!(
                    "left {} out of the spec: CDI does not take that name, or it is taken",
                    quote(name)
                ));
            }
        }
        // A runtime rejects a spec that is newer than itself, or older than what it uses.
        let starts_with_digit = names
            .iter()
            .any(|name| name.starts_with(|c: char| c.is_ascii_digit()));
        // One hook for the whole spec: a runtime would run a device's hook once for each device.
        let hook = Hook {
            hook_name: "createRuntime".to_owned(),
            path: finish.path.clone(),
            args: finish.args(&[], &plan.binds),
            // Without an `env` a hook inherits one, and Go programs drop an empty list. The hook reads none of it.
            env: vec!["RDMA_HOOK=1".to_owned()],
        };
        let spec = Self {
            cdi_version: if starts_with_digit { "0.5.0" } else { "0.3.0" }.to_owned(),
            kind: KIND.to_owned(),
            devices,
            container_edits: Edits {
                hooks: vec![hook],
                ..Edits::default()
            },
        };
        Ok((spec, warnings))
    }

    pub fn json(&self) -> Result<String> {
        super::json(self)
    }

    /// What `finish` would say to a container that asked for every device of this spec.
    pub fn check(&self, inventory: &Inventory) -> Result<()> {
        let nodes = self
            .devices
            .iter()
            .flat_map(|device| &device.container_edits.device_nodes);
        let named = nodes.filter_map(|node| {
            let name = node.path.strip_prefix(NODE_DIR)?.trim_start_matches('/');
            Some((
                name.to_owned(),
                Some(DeviceNumber {
                    major: node.major,
                    minor: node.minor,
                }),
            ))
        });
        let args = self
            .container_edits
            .hooks
            .iter()
            .flat_map(|hook| &hook.args);
        let expectations: Vec<Expectation> = args.filter_map(|arg| arg.parse().ok()).collect();
        Expectation::check_all(
            &expectations,
            inventory,
            &Passed {
                named: named.collect(),
                ..Passed::default()
            },
        )
    }

    pub fn offers_the_same_as(&self, other: &Self) -> bool {
        self.devices == other.devices
    }
}

fn edits_for(devices: &[&Device], binds: &HashMap<&str, &Bind>) -> Edits {
    // CDI refuses a device without edits, but `all` and a group must exist on every host of a fleet.
    if devices.is_empty() {
        return Edits {
            env: vec![format!("{GIVEN_DEVICES}=")],
            ..Edits::default()
        };
    }
    let names = devices
        .iter()
        .flat_map(|device| device.nodes())
        .map(|node| node.name.as_str())
        .chain([RDMA_CM]);
    let node = |bind: &&Bind| DeviceNode {
        path: format!("{NODE_DIR}/{}", bind.name),
        r#type: "c".to_owned(),
        major: bind.number.major,
        minor: bind.number.minor,
        file_mode: super::config_edits::PLACEHOLDER_MODE,
        permissions: "rw".to_owned(),
    };
    Edits {
        device_nodes: names.filter_map(|name| binds.get(name)).map(node).collect(),
        ..Edits::default()
    }
}

fn is_device_name(name: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    name.starts_with(is_alphanumeric)
        && name.ends_with(is_alphanumeric)
        && name
            .chars()
            .all(|c| is_alphanumeric(c) || matches!(c, '_' | '-' | '.' | ':'))
}
