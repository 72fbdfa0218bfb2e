//! What a container is, whichever engine starts it.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::gpus::{GpuNodes, GpuSigns};
use super::passed::Passed;
use crate::check::Launcher;
use crate::container_path::{Rule, Walker};
use crate::host::{Directory, NODE_DIR, Node, Source, is_rdma_function};
use crate::policy::{Grant, Policy};
use crate::process::{self, Rlimit, User};
use crate::variables::Variables;

#[derive(Clone, Debug)]
pub(crate) struct Container {
    pub platform: Platform,
    /// Under enroot, the host's root. Under OCI, a holder of `CAP_SYS_ADMIN` outside a user
    /// namespace.
    pub is_privileged: bool,
    /// Its runtime passes it every device, whichever a device plugin has allocated to it.
    pub is_privileged_pod: bool,
    /// The container that only holds a pod's namespaces.
    pub is_sandbox: bool,
    /// Whether it asks for devices through our CDI spec.
    pub uses_cdi: bool,
    /// It has asked for nothing, so it only loses what the policy does not allow.
    pub is_only_capped: bool,
    /// Whether its OCI runtime runs in a Slurm job, as for `srun --container`.
    pub is_in_job: bool,
    /// `None` if it inherits the limit of its runtime, or of enroot.
    pub memlock: Option<Rlimit>,
    /// Whether `CAP_IPC_LOCK` lifts that limit. `None` where that depends on how its program is started.
    pub is_memlock_lifted: Option<bool>,
    pub passed: Passed,
    /// Those of the passed nodes that CDI or precreate has chosen. No request takes them away.
    pub promised: Passed,
    /// Under enroot, its root directory.
    pub rootfs: Option<PathBuf>,
    /// For a container that is only imagined: whether the `/dev` that enroot would give it has a verbs node.
    pub imagined_verbs_node: bool,
    pub gpus: GpuSigns,
    /// Who its process will be to the host's files. `None` for root, and where that is not known.
    pub user: Option<User>,
    pub step_caller: Option<StepCaller>,
    pub is_run_by_podman: bool,
    /// Whether its stderr will be a terminal, which does not exist while the hook runs.
    pub has_terminal: bool,
    /// Whether its runtime enters its working directory again, as its user, before a start hook.
    pub workdir_may_stop_step: bool,
    /// The file on the host whose content `kubectl describe pod` shows once the container has ended.
    pub termination_log: Option<PathBuf>,
    /// Where the NRI plugin that has adjusted it takes findings.
    pub plugins_socket: Option<PathBuf>,
}

/// What will run the last step, in which the container judges itself.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum StepCaller {
    /// A `startContainer` hook.
    StartHook,
    /// The step stands in front of the container's command.
    Command,
    Rc(EnrootRc),
}

/// The script that enroot runs in the container, in the place of the image's `/etc/rc`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct EnrootRc {
    pub path: PathBuf,
    /// The process that will run it.
    pub pid: i32,
    pub is_for_login_shell: bool,
    /// enroot overwrites it after its hooks, if the user has given a script too.
    pub may_be_replaced: bool,
}

impl Container {
    /// A container to which its runtime passes no node.
    pub(crate) fn new(platform: Platform, is_privileged: bool) -> Self {
        Self {
            platform,
            is_privileged,
            is_privileged_pod: false,
            is_sandbox: false,
            uses_cdi: false,
            is_only_capped: false,
            is_in_job: false,
            memlock: None,
            is_memlock_lifted: Some(false),
            promised: Passed::default(),
            passed: Passed::default(),
            rootfs: None,
            imagined_verbs_node: false,
            user: None,
            step_caller: None,
            is_run_by_podman: false,
            has_terminal: false,
            workdir_may_stop_step: false,
            termination_log: None,
            plugins_socket: None,
            gpus: match platform {
                Platform::Enroot => GpuSigns::Enroot(None),
                Platform::Oci | Platform::Kubernetes => GpuSigns::Config(GpuNodes {
                    has_nvidias_hook: true,
                    ..GpuNodes::default()
                }),
            },
        }
    }

    /// Finds out whether the hook runs in a Slurm job, and opens the host as that job may use it.
    pub(crate) fn source_under_oci(&mut self, variables: &Variables) -> Result<Source> {
        self.is_in_job = self.platform == Platform::Oci
            && (variables.is_in_slurm_job() || process::is_in_slurms_cgroup());
        if self.is_in_job {
            Source::in_own_cgroup()
        } else {
            Source::open()
        }
    }

    pub(crate) fn launcher(&self, variables: &Variables) -> Launcher {
        match self.platform {
            Platform::Kubernetes => Launcher::Kubernetes,
            _ if self.is_in_job || variables.is_in_slurm_job() => Launcher::Slurm,
            Platform::Enroot => Launcher::Shell,
            Platform::Oci if process::is_real_root() => Launcher::Engine,
            Platform::Oci => Launcher::RootlessEngine,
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
    /// leaves alone the containers without RDMA, and the node's privileged agents. A container that
    /// uses CDI has named its devices already.
    pub(crate) fn is_covered_by_default(&self, policy: &Policy, variables: &Variables) -> bool {
        let was_given_a_device = || {
            self.passed.has_verbs_node()
                && (!self.passed.allows_every_device() || self.shows_allocation(variables))
        };
        !self.is_sandbox && !self.uses_cdi && (self.may_be_granted(policy) || was_given_a_device())
    }

    /// For a container without a request, where there is no default.
    pub(crate) fn is_capped_by_allow(&self, policy: &Policy, variables: &Variables) -> bool {
        !policy.allow.is_all()
            && self.is_covered_by_default(policy, variables)
            && self.has_verbs_node()
    }

    /// For a container that is passed every node: whether something tells which are its own.
    pub(crate) fn shows_allocation(&self, variables: &Variables) -> bool {
        variables.allocated().iter().any(|id| is_rdma_function(id))
            || self.passed.has_some_singled_out(variables)
    }

    /// Whether it has one without the hook.
    pub(crate) fn has_verbs_node(&self) -> bool {
        let holds_one = |root: &Path| {
            let root = Directory::open(root).ok()?;
            let nodes = Walker::new(root.descriptor().ok()?, Rule::NoLinks)
                .directory(NODE_DIR)
                .ok()?;
            let names = Directory::confined(nodes).ok()?.list(".").ok()?;
            names
                .iter()
                .find(|name| Node::is_verbs_name(name))
                .map(drop)
        };
        match &self.rootfs {
            Some(rootfs) => holds_one(rootfs).is_some(),
            None if self.passed.whole_directory => holds_one(Path::new("/")).is_some(),
            None => self.imagined_verbs_node || self.passed.has_verbs_node(),
        }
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
