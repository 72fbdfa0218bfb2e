//! The RDMA nodes that a runtime gives a container without the hook.

use std::collections::{BTreeMap, BTreeSet};

use crate::host::{Device, DeviceNumber, Node};
use crate::variables::Variables;

/// A device cgroup rule that covers character devices. `None` matches any number.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DeviceRule {
    pub allow: bool,
    pub major: Option<i64>,
    pub minor: Option<i64>,
    /// Some of `r`, `w` and `m`.
    pub access: String,
}

impl DeviceRule {
    /// Whether `rules` let a process read and write the device. The last rule that matches decides.
    pub(crate) fn allow_read_write(rules: &[Self], number: DeviceNumber) -> bool {
        ['r', 'w'].into_iter().all(|access| {
            let deciding = rules.iter().rfind(|rule| rule.covers(number, access));
            deciding.is_some_and(|rule| rule.allow)
        })
    }

    pub(crate) fn allows_every_device(&self) -> bool {
        self.allow && self.major.is_none() && self.access.contains('w')
    }

    fn covers(&self, number: DeviceNumber, access: char) -> bool {
        self.major
            .is_none_or(|major| major == i64::from(number.major))
            && self
                .minor
                .is_none_or(|minor| minor == i64::from(number.minor))
            && self.access.contains(access)
    }
}

/// The RDMA nodes that an OCI config puts into the container by itself.
#[derive(Clone, Debug, Default)]
pub(crate) struct Passed {
    /// Nodes passed one by one. A bind mount states no number.
    pub named: BTreeMap<String, Option<DeviceNumber>>,
    /// Those of them that someone other than the hook has listed as devices. The runtime has given
    /// them the owner, mode and label that the container is meant to find.
    pub made_to_order: BTreeSet<String>,
    /// The verbs nodes that a privileged pod would have even without its privilege.
    pub singled_out: BTreeSet<String>,
    /// The host's `/dev` or `/dev/infiniband` is mounted in.
    pub whole_directory: bool,
    /// NVIDIA's runtime will add every verbs node, after the NRI plugin has seen the config.
    pub are_still_to_come: bool,
    /// Empty for a rootless container.
    pub rules: Vec<DeviceRule>,
}

impl Passed {
    pub(crate) fn is_empty(&self) -> bool {
        self.named.is_empty() && !self.whole_directory
    }

    /// Whether the container gets some verbs node that it may open.
    pub(crate) fn has_verbs_node(&self) -> bool {
        self.are_still_to_come || self.has_verbs_node_already()
    }

    pub(crate) fn has_verbs_node_already(&self) -> bool {
        // A mount states no number, so its rules are tried on those of the first 32 verbs nodes.
        let mut usual_numbers = (192..224).map(|minor| DeviceNumber { major: 231, minor });
        let mount_opens =
            self.rules.is_empty() || usual_numbers.any(|number| self.rules_allow(Some(number)));
        let mut verbs_nodes = self
            .named
            .iter()
            .filter(|(name, _)| Node::is_verbs_name(name));
        (self.whole_directory && mount_opens)
            || verbs_nodes.any(|(_, number)| number.is_some() || mount_opens)
    }

    /// That is what `privileged` gives a pod, and what no capability does.
    pub(crate) fn allows_every_device(&self) -> bool {
        self.rules.iter().any(DeviceRule::allows_every_device)
    }

    /// NVIDIA's runtime singles out every node, which tells nothing.
    pub(crate) fn has_some_singled_out(&self, variables: &Variables) -> bool {
        !self.singled_out.is_empty() && !variables.asks_nvidia_for_nodes()
    }

    /// Whether a node of this name could be passed. Unlike `passes`, it needs nothing read.
    pub(crate) fn may_pass(&self, name: &str) -> bool {
        self.whole_directory || self.named.contains_key(name)
    }

    pub(crate) fn passes_device(&self, device: &Device) -> bool {
        self.may_pass(device.verbs_name()) && self.passes(device.verbs())
    }

    /// Whether the config lists this node as a device, or mounts it and lets it open.
    pub(crate) fn passes(&self, node: &Node) -> bool {
        let (name, number) = (&node.name, node.number);
        let has_rules = !self.rules.is_empty();
        match self.named.get(name) {
            Some(Some(listed)) => Some(*listed) == number,
            // A mount, such as a pod's `hostPath`, comes without a rule of its own.
            Some(None) => !has_rules || self.rules_allow(number),
            None if has_rules => self.whole_directory && self.rules_allow(number),
            // Without rules the host's file modes decide, and those keep management nodes closed.
            None => self.whole_directory && !Node::is_privileged_name(name),
        }
    }

    /// Whether the config lists this very node, whatever its rules say.
    pub(crate) fn lists(&self, node: &Node) -> bool {
        match self.named.get(&node.name) {
            Some(Some(number)) => Some(*number) == node.number,
            Some(None) => true,
            None => false,
        }
    }

    pub(crate) fn rules_allow(&self, number: Option<DeviceNumber>) -> bool {
        number.is_some_and(|number| DeviceRule::allow_read_write(&self.rules, number))
    }

    /// What is left if only the nodes with these names count.
    pub(crate) fn only<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut narrowed = Self {
            made_to_order: self.made_to_order.clone(),
            singled_out: self.singled_out.clone(),
            ..Self::default()
        };
        for name in names {
            if self.may_pass(name) {
                narrowed
                    .named
                    .insert(name.to_owned(), self.named.get(name).copied().flatten());
            }
        }
        narrowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_matching_rule_decides_each_kind_of_access() {
        let rule = |allow, minor, access: &str| DeviceRule {
            allow,
            major: Some(231),
            minor,
            access: access.into(),
        };
        let allows =
            |rules: &[DeviceRule]| DeviceRule::allow_read_write(rules, "231:192".parse().unwrap());
        assert!(!allows(&[]));
        assert!(!allows(&[rule(true, None, "m")]));
        assert!(!allows(&[rule(true, Some(193), "rw")]));
        assert!(!allows(&[
            rule(true, None, "rwm"),
            rule(false, Some(192), "w")
        ]));
        assert!(allows(&[
            rule(false, None, "rwm"),
            rule(true, Some(192), "r"),
            rule(true, None, "w")
        ]));
    }
}
