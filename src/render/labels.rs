//! A feature file for Node Feature Discovery.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::model::{Inventory, Kind, Link, Listing};
use crate::policy::Policy;
use crate::select;

/// Every version of NFD accepts this namespace without configuration.
const NAMESPACE: &str = "feature.node.kubernetes.io";
const LONGEST_NAME: usize = 63;

/// The file, and warnings about what it leaves out.
pub fn feature_file(inventory: &Inventory, policy: &Policy) -> Result<(String, Vec<String>)> {
    let inventory = &without_pods(inventory);
    let mut labels = BTreeMap::new();
    let mut flag = |name: String| labels.insert(name, "true".to_owned());
    let usable = || inventory.devices.iter().filter(|device| device.is_usable());
    for device in usable() {
        let function = &device.function;
        flag("present".to_owned());
        function
            .vendor
            .map(|vendor| flag(format!("vendor-{vendor:04x}.present")));
        for link in [Link::InfiniBand, Link::Ethernet]
            .into_iter()
            .filter(|&link| device.has_link(link))
        {
            flag(format!("link-{}.present", link.name()));
        }
        if function.total_vfs > 0 || function.kind() == Kind::Vf {
            flag("sriov.capable".to_owned());
        }
        if function.kind() == Kind::Vf {
            flag("sriov.configured".to_owned());
        }
    }
    labels.insert(
        "pf.count".to_owned(),
        usable()
            .filter(|it| it.function.kind() == Kind::Pf)
            .count()
            .to_string(),
    );
    for (name, group) in &policy.groups {
        let count = select::usable_members(inventory, group, policy)?
            .into_iter()
            .filter(|&member| member)
            .count();
        labels.insert(format!("group-{name}.count"), count.to_string());
    }

    let labels = labels
        .into_iter()
        .map(|(name, value)| (format!("rdma-hook.{name}"), value));
    let (labels, too_long): (Vec<_>, Vec<_>) =
        labels.partition(|(name, _)| name.len() <= LONGEST_NAME);
    let warn = |(name, _): &(String, _)| {
        format!(
            "left out the label {name}: Kubernetes takes {LONGEST_NAME} characters; shorten the group's name"
        )
    };
    let text = labels
        .iter()
        .map(|(name, value)| format!("{NAMESPACE}/{name}={value}\n"))
        .collect();
    Ok((text, too_long.iter().map(warn).collect()))
}

/// The inventory with nothing in it that changes when a pod takes a VF: each counts as usable, with its PF's uplink.
fn without_pods(inventory: &Inventory) -> Inventory {
    let mut steady = inventory.clone();
    for (device, pf) in steady.devices.iter_mut().zip(inventory.pf_indices()) {
        if device.listing == Listing::NotListed {
            device.listing = Listing::Listed;
        }
        if device.function.carved_from().is_some() {
            let uplink = pf.and_then(|index| inventory.devices.get(index)?.ports.first());
            device.ports = uplink.into_iter().cloned().collect();
            device.guid = None;
            device.function.interfaces.clear();
        }
    }
    steady
}
