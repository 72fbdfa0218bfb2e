//! What a container is, and what its runtime gives it without the hook.

use std::collections::{BTreeMap, BTreeSet};

use super::{GpuNodes, GpuSigns};
use crate::host::{DeviceNumber, Node};

#[derive(Clone, Debug)]
pub struct Container {
    pub runtime: Runtime,
    /// Under enroot, the host's root. Under OCI, a holder of `CAP_SYS_ADMIN` outside a user
    /// namespace.
    pub is_privileged: bool,
    /// The container that only holds a pod's namespaces.
    pub is_sandbox: bool,
    /// Whether it asks for devices through our CDI spec.
    pub uses_cdi: bool,
    pub memlock: Memlock,
    pub passed: Passed,
    pub gpus: GpuSigns,
}

/// How much memory a container's process will be able to lock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Memlock {
    Bytes(u64),
    /// As much as the runtime's process can.
    Inherited,
    /// Slurm sets a task's limit after enroot's hooks have run.
    Unknown,
}

impl Container {
    /// A container to which its runtime passes no node.
    pub fn new(runtime: Runtime, is_privileged: bool) -> Self {
        Self {
            runtime,
            is_privileged,
            is_sandbox: false,
            uses_cdi: false,
            memlock: Memlock::Unknown,
            passed: Passed::default(),
            gpus: match runtime {
                Runtime::Enroot => GpuSigns::Enroot(None),
                Runtime::Oci | Runtime::Kubernetes => GpuSigns::Config(GpuNodes::default()),
            },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Runtime {
    /// enroot has no config that passes devices, and makes no device cgroup.
    Enroot,
    Oci,
    /// An OCI runtime below a kubelet, where device plugins hand out the devices.
    Kubernetes,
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
        ['r', 'w'].into_iter().all(|access| {
            let deciding = rules.iter().rfind(|rule| rule.covers(number, access));
            deciding.is_some_and(|rule| rule.allow)
        })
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
pub struct Passed {
    /// Nodes passed one by one. A bind mount states no number.
    pub named: BTreeMap<String, Option<DeviceNumber>>,
    /// Those of them that someone other than the hook has listed as devices. The runtime has given
    /// them the owner, mode and label that the container is meant to find.
    pub made_to_order: BTreeSet<String>,
    /// The host's `/dev` or `/dev/infiniband` is mounted in.
    pub whole_directory: bool,
    /// Empty for a rootless container.
    pub rules: Vec<DeviceRule>,
}

impl Passed {
    pub fn is_empty(&self) -> bool {
        self.named.is_empty() && !self.whole_directory
    }

    /// Whether the container gets some verbs node that it may open.
    pub fn has_verbs_node(&self) -> bool {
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

    /// Whether a node of this name could be passed. Unlike `passes`, it needs nothing read.
    pub fn may_pass(&self, name: &str) -> bool {
        self.whole_directory || self.named.contains_key(name)
    }

    /// Whether the config lists this node as a device, or mounts it and lets it open.
    pub fn passes(&self, node: &Node) -> bool {
        self.passes_as(&node.name, node.number)
    }

    pub fn passes_as(&self, name: &str, number: Option<DeviceNumber>) -> bool {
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
    pub fn lists(&self, node: &Node) -> bool {
        match self.named.get(&node.name) {
            Some(Some(number)) => Some(*number) == node.number,
            Some(None) => true,
            None => false,
        }
    }

    pub fn rules_allow(&self, number: Option<DeviceNumber>) -> bool {
        number.is_some_and(|number| DeviceRule::allow_read_write(&self.rules, number))
    }

    /// What is left if only the nodes with these names count.
    pub fn only<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut narrowed = Self {
            made_to_order: self.made_to_order.clone(),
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
