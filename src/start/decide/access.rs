//! What may be added to a container, and what it has already.

use std::collections::BTreeMap;

use crate::host::{Device, DeviceNumber, Host, Node};
use crate::policy::{Management, Policy};
use crate::start::request::{Container, Passed, Platform};

/// The nodes in a container's `/dev/infiniband` when the hook arrived.
#[derive(Clone, Debug, Default)]
pub(crate) struct FoundNodes {
    pub numbers: BTreeMap<String, DeviceNumber>,
}

impl FoundNodes {
    /// What a container finds that has the host's `/dev`, as enroot's have by default.
    pub(crate) fn all_of(host: &Host) -> Self {
        let mut found = Self::default();
        for node in host
            .devices()
            .iter()
            .flat_map(Device::nodes)
            .chain(host.rdma_cm())
        {
            if let Some(number) = node.confirmed_number() {
                found.numbers.insert(node.name.clone(), number);
            }
        }
        found
    }
}

#[derive(Debug)]
pub(crate) struct Access<'a> {
    /// Whether the hook may give nodes that the runtime does not pass.
    pub may_add: bool,
    /// Whether it adds umad and issm too.
    pub adds_management: bool,
    pub passed: &'a Passed,
    /// Under OCI a config passes nodes, and a node that is added needs a cgroup rule.
    pub is_oci: bool,
    /// Whether an OCI runtime runs in a Slurm job's cgroup.
    pub is_in_job: bool,
    /// Whether the container is a pod's, and no device plugin has given it anything.
    pub lacks_plugins_resource: bool,
    is_only_capped: bool,
    promised: Option<&'a Passed>,
    /// Whether a umad or issm node is passed. If not, and none is added, none needs to be read.
    passes_management: bool,
    found: FoundNodes,
}

impl<'a> Access<'a> {
    pub(crate) fn for_request(
        container: &'a Container,
        policy: &Policy,
        found: &FoundNodes,
    ) -> Self {
        let may_add = container.may_be_granted(policy);
        let gets_management = match policy.management {
            Management::Never => false,
            Management::Privileged => container.is_privileged,
            Management::Always => true,
        };
        let passed = &container.passed;
        Self {
            may_add,
            adds_management: may_add && gets_management,
            is_oci: container.platform != Platform::Enroot,
            is_in_job: container.is_in_job,
            lacks_plugins_resource: container.platform == Platform::Kubernetes
                && !may_add
                && !passed.has_verbs_node(),
            is_only_capped: container.is_only_capped,
            promised: Some(&container.promised),
            ..Self::for_finish(passed, found)
        }
    }

    /// For a CDI spec, which any container may use, privileged or not.
    pub(crate) fn for_cdi(nothing: &'a Passed, policy: &Policy) -> Self {
        Self {
            may_add: true,
            adds_management: policy.management == Management::Always,
            ..Self::for_finish(nothing, &FoundNodes::default())
        }
    }

    /// `finish` adds nothing.
    pub(crate) fn for_finish(passed: &'a Passed, found: &FoundNodes) -> Self {
        let mut names = passed.named.keys();
        Self {
            may_add: false,
            adds_management: false,
            passed,
            is_oci: false,
            is_in_job: false,
            lacks_plugins_resource: false,
            is_only_capped: false,
            promised: None,
            passes_management: passed.whole_directory
                || names.any(|it| Node::is_privileged_name(it)),
            found: found.clone(),
        }
    }

    /// Whether the hook may add the device, or the runtime passes it.
    pub(crate) fn can_get(&self, device: &Device) -> bool {
        match self.is_only_capped {
            true => self.has_already(device),
            false => self.may_add || self.is_passed(device),
        }
    }

    pub(crate) fn has_already(&self, device: &Device) -> bool {
        self.is_passed(device) || self.had_before(device.verbs())
    }

    pub(crate) fn is_passed(&self, device: &Device) -> bool {
        self.passed.passes_device(device)
    }

    pub(crate) fn is_promised(&self, device: &Device) -> bool {
        self.promised.is_some_and(|it| it.passes_device(device))
    }

    /// Whether the container would have this node without the hook.
    pub(crate) fn had_before(&self, node: &Node) -> bool {
        let found = self.found.numbers.get(&node.name);
        self.passed.lists(node) || found.is_some_and(|found| Some(*found) == node.number)
    }

    pub(crate) fn may_have_management(&self) -> bool {
        self.adds_management || self.passes_management
    }

    /// Whether the container's device cgroup must be opened for a node that the hook adds.
    pub(crate) fn needs_rule(&self, node: &Node) -> bool {
        self.is_oci && !self.passed.rules_allow(node.number)
    }
}
