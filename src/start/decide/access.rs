//! What may be added to a container, and what it has already.
//!
//! The hook can run more than once in one start, as when a container asks through CDI and with a
//! variable. `docs/architecture.md` has a table of what each run keeps of the one before.

use std::collections::BTreeMap;

use crate::host::{Device, DeviceNumber, Host, Node};
use crate::policy::{Management, Policy};
use crate::start::request::{Container, Passed, Platform};

/// The nodes in a container's `/dev/infiniband` when the hook arrived.
#[derive(Clone, Debug, Default)]
pub(crate) struct FoundNodes {
    pub numbers: BTreeMap<String, DeviceNumber>,
    /// Whether this hook put them there, at another stage of the same start.
    pub from_earlier_run: bool,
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

/// A node that the container has before the hook acts.
#[derive(Debug)]
struct Existing {
    number: DeviceNumber,
    /// An earlier run gave it, and this run is not to take it away.
    stays: bool,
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
    /// Whether a umad or issm node could be passed or stay. If not, none needs to be read.
    may_have_management: bool,
    existing: BTreeMap<String, Existing>,
}

impl<'a> Access<'a> {
    /// For a request. It replaces the result of an earlier request, but keeps the passed nodes that
    /// `finish` has shown.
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
            ..Self::adding_nothing(passed, found, |name, number| {
                passed.passes_as(name, Some(number))
            })
        }
    }

    /// For `finish`, which adds nothing, and keeps all that an earlier run gave.
    pub(crate) fn for_finish(passed: &'a Passed, found: &FoundNodes) -> Self {
        Self::adding_nothing(passed, found, |_, _| true)
    }

    /// For a CDI spec, which any container may use, privileged or not.
    pub(crate) fn for_cdi(nothing: &'a Passed, policy: &Policy) -> Self {
        Self {
            may_add: true,
            adds_management: policy.management == Management::Always,
            ..Self::for_finish(nothing, &FoundNodes::default())
        }
    }

    fn adding_nothing(
        passed: &'a Passed,
        found: &FoundNodes,
        stays: impl Fn(&str, DeviceNumber) -> bool,
    ) -> Self {
        let mut may_have_management = passed.whole_directory
            || passed
                .named
                .keys()
                .any(|name| Node::is_privileged_name(name));
        let mut existing = BTreeMap::new();
        for (name, &number) in &found.numbers {
            let stays = found.from_earlier_run && stays(name, number);
            may_have_management |= stays && Node::is_privileged_name(name);
            existing.insert(name.clone(), Existing { number, stays });
        }
        Self {
            may_add: false,
            adds_management: false,
            passed,
            is_oci: false,
            is_in_job: false,
            lacks_plugins_resource: false,
            may_have_management,
            existing,
        }
    }

    /// Whether the hook may add the device, or the runtime passes it.
    pub(crate) fn can_get(&self, device: &Device) -> bool {
        self.may_add || self.is_passed(device)
    }

    pub(crate) fn is_passed(&self, device: &Device) -> bool {
        self.passed.may_pass(device.verbs_name()) && self.passed.passes(device.verbs())
    }

    /// Whether an earlier run gave the container this device, and it stays.
    pub(crate) fn keeps_device(&self, device: &Device) -> bool {
        self.existing.contains_key(device.verbs_name())
            && self.keeps_node(device.verbs())
            && device.is_usable()
    }

    /// Whether an earlier run gave the container this node, and it stays.
    pub(crate) fn keeps_node(&self, node: &Node) -> bool {
        self.existing
            .get(&node.name)
            .is_some_and(|existing| existing.stays)
            && self.had_before(node)
    }

    /// Whether the container would have this node without the hook.
    pub(crate) fn had_before(&self, node: &Node) -> bool {
        let existing = self.existing.get(&node.name);
        self.passed.lists(node)
            || existing.is_some_and(|existing| Some(existing.number) == node.number)
    }

    pub(crate) fn may_have_management(&self) -> bool {
        self.adds_management || self.may_have_management
    }

    /// Whether the container's device cgroup must be opened for a node that the hook adds.
    pub(crate) fn needs_rule(&self, node: &Node) -> bool {
        self.is_oci && !self.passed.rules_allow(node.number)
    }
}
