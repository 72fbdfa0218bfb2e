//! `labels`: a feature file for Node Feature Discovery.

mod without_pods;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::{doctor, machine};
use crate::host::{Device, Fact, Host, Kind, Link};
use crate::output;
use crate::policy::{Grant, Policy};

/// Every version of Node Feature Discovery accepts this namespace without configuration.
const NAMESPACE: &str = "feature.node.kubernetes.io";
const LONGEST_NAME: usize = 63;

pub(crate) fn run(destination: Option<&Path>, policy_path: Option<&Path>) -> Result<()> {
    let mut host = machine::whole()?;
    // Labels are for Kubernetes, where a device plugin hands out the devices.
    let policy = Policy {
        grant: Grant::Never,
        ..Policy::load(policy_path)?
    };
    let health = doctor::health_of_host(&mut host, &policy)?;
    let (text, warnings) = feature_file(&host, &policy, health.ok)?;
    for warning in warnings {
        log::warn!("{warning}");
    }
    output::print_or_write(destination, &text)
}

/// The file, and warnings about what it leaves out.
pub(crate) fn feature_file(
    host: &Host,
    policy: &Policy,
    is_healthy: bool,
) -> Result<(String, Vec<String>)> {
    let mut text = String::new();
    let mut warnings = Vec::new();
    let mut labels = labels(&host.without_pods(), policy)?;
    labels.insert("healthy".to_owned(), is_healthy.to_string());
    for (name, value) in labels {
        let name = format!("rdma-hook.{name}");
        if name.len() <= LONGEST_NAME {
            text += &format!("{NAMESPACE}/{name}={value}\n");
        } else {
            warnings.push(format!(
                "left out the label {name}: Kubernetes takes {LONGEST_NAME} characters; shorten \
                 the group's name"
            ));
        }
    }
    Ok((text, warnings))
}

fn labels(host: &Host, policy: &Policy) -> Result<BTreeMap<String, String>> {
    let mut labels = BTreeMap::new();
    let mut pf_count = 0;
    let counts = |device: &&Device| device.is_usable() && !host.manages_nvswitches(device);
    for device in host.devices().iter().filter(counts) {
        for name in features_of(device) {
            labels.insert(name, "true".to_owned());
        }
        if device.function.is(Kind::Pf) {
            pf_count += 1;
        }
    }
    labels.insert("pf.count".to_owned(), pf_count.to_string());
    for (name, members) in policy.usable_members_of_groups(host)? {
        labels.insert(format!("group-{name}.count"), members.len().to_string());
    }
    Ok(labels)
}

/// The labels that are true of a host because it has this device.
fn features_of(device: &Device) -> Vec<String> {
    let function = &device.function;
    let mut names = vec!["present".to_owned()];
    if let Fact::Known(vendor) = function.vendor() {
        names.push(format!("vendor-{vendor:04x}.present"));
    }
    for link in [Link::InfiniBand, Link::Ethernet] {
        if device.has_link(link).is_true() {
            names.push(format!("link-{}.present", link.name()));
        }
    }
    if function.is(Kind::Vf) {
        names.push("sriov.configured".to_owned());
    }
    if function.is(Kind::Vf) || function.total_vfs().known().unwrap_or(0) > 0 {
        names.push("sriov.capable".to_owned());
    }
    names
}
