//! What a container is, whichever engine starts it.

use super::gpus::{GpuNodes, GpuSigns};
use super::memlock::Memlock;
use super::passed::Passed;
use crate::start::policy::{Grant, Policy};
use crate::start::selection::Selection;

#[derive(Clone, Debug)]
pub(crate) struct Container {
    pub platform: Platform,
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

impl Container {
    /// A container to which its runtime passes no node.
    pub(crate) fn new(platform: Platform, is_privileged: bool) -> Self {
        Self {
            platform,
            is_privileged,
            is_sandbox: false,
            uses_cdi: false,
            memlock: Memlock::Unknown,
            passed: Passed::default(),
            gpus: match platform {
                Platform::Enroot => GpuSigns::Enroot(None),
                Platform::Oci | Platform::Kubernetes => GpuSigns::Config(GpuNodes::default()),
            },
        }
    }

    /// Whether the hook may give it nodes that its runtime does not pass.
    pub(crate) fn may_be_granted(&self, policy: &Policy) -> bool {
        match (self.platform, policy.grant) {
            (Platform::Enroot, _) | (_, Grant::Always) | (Platform::Oci, Grant::Auto) => true,
            (_, Grant::Never) | (Platform::Kubernetes, Grant::Auto) => false,
        }
    }

    /// Where the hook adds nothing, the default only narrows what a device plugin gave. It then
    /// leaves alone the containers without RDMA, and the node's privileged agents.
    pub(crate) fn site_default<'a>(&self, policy: &'a Policy) -> Option<&'a Selection> {
        let applies =
            self.may_be_granted(policy) || (self.passed.has_verbs_node() && !self.is_privileged);
        let default = policy.default.as_ref();
        default.filter(|_| applies && !self.is_sandbox)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Platform {
    /// enroot has no config that passes devices, and makes no device cgroup.
    Enroot,
    Oci,
    /// An OCI runtime below a kubelet, where device plugins hand out the devices.
    Kubernetes,
}
