//! What a container already has, and what it is, before the hook acts.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use super::{DeviceNumber, Node};

/// The network namespace that a container is to have.
#[derive(Debug, PartialEq)]
pub enum Network {
    New,
    Existing(PathBuf),
}

/// A device cgroup rule that covers character devices. `None` matches any number.
#[derive(Clone, Debug, PartialEq)]
pub struct DeviceRule {
    pub allow: bool,
    pub major: Option<i64>,
    pub minor: Option<i64>,
    /// Some of `r`, `w` and `m`.
    pub access: String,
}

impl DeviceRule {
    /// Whether `rules` let a process read and write the device. The last rule that matches decides.
    pub fn allow_read_write(rules: &[Self], number: DeviceNumber) -> bool {
        let matches = |wanted: Option<i64>, actual: u32| {
            wanted.is_none_or(|wanted| wanted == i64::from(actual))
        };
        ['r', 'w'].into_iter().all(|access| {
            rules
                .iter()
                .rfind(|rule| {
                    matches(rule.major, number.major)
                        && matches(rule.minor, number.minor)
                        && rule.access.contains(access)
                })
                .is_some_and(|rule| rule.allow)
        })
    }
}

/// The RDMA nodes that an OCI config passes by itself.
#[derive(Clone, Debug, Default)]
pub struct Passed {
    /// Nodes passed one by one. A bind mount states no number.
    pub named: BTreeMap<String, Option<DeviceNumber>>,
    /// The host's `/dev` or `/dev/infiniband` is mounted in.
    pub whole_directory: bool,
    /// Empty for a rootless container.
    pub rules: Vec<DeviceRule>,
}

impl Passed {
    pub fn names(&self, node: &Node) -> bool {
        self.named
            .get(&node.name)
            .is_some_and(|number| number.is_none() || *number == node.number)
    }

    pub fn allows(&self, node: &Node) -> bool {
        node.number
            .is_some_and(|number| DeviceRule::allow_read_write(&self.rules, number))
    }

    pub fn passes(&self, node: &Node) -> bool {
        let has_rules = !self.rules.is_empty();
        match self.named.get(&node.name) {
            Some(Some(number)) => Some(*number) == node.number,
            // A mount, such as a pod's `hostPath`, comes without a rule.
            Some(None) => !has_rules || self.allows(node),
            None if has_rules => self.whole_directory && self.allows(node),
            // The host's file modes decide, and those keep management nodes closed.
            None => self.whole_directory && !Node::is_management_name(&node.name),
        }
    }

    pub fn may_pass_management(&self) -> bool {
        self.whole_directory || self.named.keys().any(|name| Node::is_management_name(name))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Container {
    /// False under enroot, which has no config that passes devices, and no device cgroup.
    pub oci: bool,
    pub kubernetes: bool,
    /// Real root on the host, as the policy's `management = "privileged"` means it.
    pub privileged: bool,
    pub passed: Passed,
    /// The nodes in its `/dev/infiniband` when the hook arrived.
    pub present: BTreeMap<String, DeviceNumber>,
    /// Those of `present` that another stage of this hook gave it, and that stay.
    pub inherited: HashSet<String>,
}

impl Container {
    pub fn has(&self, node: &Node) -> bool {
        self.passed.names(node)
            || self
                .present
                .get(&node.name)
                .is_some_and(|&number| Some(number) == node.number)
    }

    pub fn inherits(&self, node: &Node) -> bool {
        self.inherited.contains(&node.name) && self.has(node)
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
