//! A CDI spec: for each name that it offers, the edits that an engine makes to a container's
//! config.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::offer::{Offer, Offers};
use crate::check::step::{AS_START_HOOK, STEP_PROGRAM};
use crate::host::{DeviceNumber, Host};
use crate::phrase::quote;
use crate::process::OwnCall;
use crate::start::apply::CAN_RUN_STEPS;
use crate::start::oci::node_name;
use crate::start::request::Passed;
use crate::start::view::{Edits, FinishCall, NewNode, StoredPin};
use crate::variables::GIVEN_DEVICES;

pub(crate) const KIND: &str = "rdma-hook.io/hca";
/// A spec cannot see a container's variables, so a container asks for the last step by this name.
const STEP_NAME: &str = "check";
/// Nothing reads this variable.
const MARK: &str = "RDMA_HOOK=1";

#[derive(Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spec {
    cdi_version: String,
    kind: String,
    devices: Vec<SpecDevice>,
    container_edits: ContainerEdits,
}

#[derive(Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct SpecDevice {
    name: String,
    container_edits: ContainerEdits,
}

#[derive(Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerEdits {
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    env: Vec<String>,
}

impl Spec {
    /// The spec, and warnings about the names that it leaves out.
    pub(crate) fn of(offers: &Offers, own: &OwnCall) -> (Self, Vec<String>) {
        let mut names = HashSet::new();
        let mut devices = Vec::new();
        let mut warnings = Vec::new();
        for offer in &offers.by_name {
            if is_device_name(&offer.name) && names.insert(&offer.name) {
                devices.push(SpecDevice::of(offer));
            } else {
                warnings.push(format!(
                    "left {} out of the spec: CDI does not take that name, or it is taken",
                    quote(&offer.name)
                ));
            }
        }
        // The hook belongs to the whole spec, because an engine would run a device's hook once for
        // each device.
        let for_every_device = Edits {
            finish: Some(FinishCall::checking(own, &offers.everything)),
            ..Edits::default()
        };
        let mut container_edits = ContainerEdits::of(&for_every_device);
        if CAN_RUN_STEPS && !offers.everything.pins.is_empty() {
            if offers.are_all_judged {
                container_edits.hooks.push(Hook::last_step());
            }
            if !names.iter().any(|name| *name == STEP_NAME) {
                devices.push(SpecDevice::for_step(offers.are_all_judged));
            }
        }
        let spec = Self {
            cdi_version: lowest_version_for(&devices).to_owned(),
            kind: KIND.to_owned(),
            devices,
            container_edits,
        };
        (spec, warnings)
    }

    /// What `finish` would say to a container that asked for every device of this spec.
    pub(crate) fn check(&self, host: &Host) -> Result<()> {
        let mut passed = Passed::default();
        for node in self
            .devices
            .iter()
            .flat_map(|device| &device.container_edits.device_nodes)
        {
            if let Some(name) = node_name(Path::new(&node.path)) {
                passed.named.insert(
                    name,
                    Some(DeviceNumber {
                        major: node.major,
                        minor: node.minor,
                    }),
                );
            }
        }
        // The words that are no pins name no passed node, so the check passes over them.
        let args = self
            .container_edits
            .hooks
            .iter()
            .flat_map(|hook| &hook.args);
        let pins: Vec<StoredPin> = args.filter_map(|arg| arg.parse().ok()).collect();
        StoredPin::check_all(&pins, host, &passed)
    }

    pub(crate) fn offers_the_same_as(&self, other: &Self) -> bool {
        let is_device = |it: &&SpecDevice| it.name != STEP_NAME;
        self.devices
            .iter()
            .filter(is_device)
            .eq(other.devices.iter().filter(is_device))
    }
}

impl SpecDevice {
    /// Where every container has the step, the name adds nothing. CDI wants some edit all the same.
    fn for_step(is_in_every_container: bool) -> Self {
        let mut container_edits = ContainerEdits::default();
        match is_in_every_container {
            true => container_edits.env.push(MARK.to_owned()),
            false => container_edits.hooks.push(Hook::last_step()),
        }
        Self {
            name: STEP_NAME.to_owned(),
            container_edits,
        }
    }

    fn of(offer: &Offer) -> Self {
        let mut edits = Edits::adding(&offer.view, &Passed::default());
        // CDI refuses a device without edits, but `all` and a group must exist on every host of a
        // fleet.
        if edits.nodes.is_empty() {
            edits.variables.push((GIVEN_DEVICES, String::new()));
        }
        Self {
            name: offer.name.clone(),
            container_edits: ContainerEdits::of(&edits),
        }
    }
}

impl ContainerEdits {
    /// CDI has no separate rules: an engine makes one from each node's `permissions`.
    fn of(edits: &Edits) -> Self {
        Self {
            env: edits
                .variables
                .iter()
                .map(|(name, value)| format!("{name}={value}"))
                .collect(),
            device_nodes: edits.nodes.iter().map(DeviceNode::of).collect(),
            hooks: edits.finish.iter().map(Hook::of).collect(),
        }
    }
}

impl DeviceNode {
    fn of(node: &NewNode) -> Self {
        Self {
            path: node.path(),
            r#type: "c".to_owned(),
            major: node.number.major,
            minor: node.number.minor,
            file_mode: NewNode::MODE,
            permissions: "rw".to_owned(),
        }
    }
}

impl Hook {
    /// Without an `env`, it has the container's variables.
    fn last_step() -> Self {
        Self {
            hook_name: "startContainer".to_owned(),
            path: STEP_PROGRAM.to_owned(),
            args: AS_START_HOOK.map(str::to_owned).into(),
            env: Vec::new(),
        }
    }

    fn of(finish: &FinishCall) -> Self {
        Self {
            hook_name: "createRuntime".to_owned(),
            path: finish.program.clone(),
            args: finish.args.clone(),
            // Without an `env` a hook inherits one, and Go programs drop an empty list.
            env: vec![MARK.to_owned()],
        }
    }
}

/// An engine rejects a spec that is newer than itself, or older than what the spec uses.
fn lowest_version_for(devices: &[SpecDevice]) -> &'static str {
    let starts_with_digit = devices
        .iter()
        .any(|device| device.name.starts_with(|c: char| c.is_ascii_digit()));
    if starts_with_digit { "0.5.0" } else { "0.3.0" }
}

fn is_device_name(name: &str) -> bool {
    const PUNCTUATION: [char; 4] = ['_', '-', '.', ':'];
    !name.is_empty()
        && name.trim_matches(PUNCTUATION) == name
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || PUNCTUATION.contains(&c))
}
