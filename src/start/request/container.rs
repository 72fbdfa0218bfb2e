//! What a container is, whichever engine starts it.

use std::path::PathBuf;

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
    /// Who its process will be to the host's files. `None` for root, and where that is not known.
    pub user: Option<User>,
    pub step_caller: Option<StepCaller>,
    /// The file on the host whose content `kubectl describe pod` shows once the container has ended.
    pub termination_log: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub(crate) struct User {
    pub uid: u32,
    pub groups: Vec<u32>,
}

/// What will run the last step, in which the container judges itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum StepCaller {
    /// The step stands in front of the container's command.
    Command,
    /// A `startContainer` hook. crun drops what that says, unless an annotation tells it not to.
    StartHook { is_heard: bool },
    /// A script that is bound over the image's `/etc/rc`, under enroot.
    Rc,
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
            user: None,
            step_caller: None,
            termination_log: None,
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
