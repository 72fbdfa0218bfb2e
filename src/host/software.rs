//! The kernel and its drivers, as far as they decide how fast RDMA is.

use std::collections::{BTreeMap, BTreeSet};

use super::gpu::NVIDIA_DIRECTORY;
use super::source::Source;
use crate::input_limits;

pub(crate) const NVIDIA_PEER_MEMORY: &str = "nvidia_peermem";
pub(crate) const EFA_PEER_MEMORY: &str = "efa_nv_peermem";
/// A driver that is part of the kernel states no version.
const MODULES: [&str; 8] = [
    NVIDIA_PEER_MEMORY,
    EFA_PEER_MEMORY,
    "amdgpu",
    "bnxt_re",
    "efa",
    "irdma",
    "mlx4_core",
    "mlx5_core",
];
/// Below `/sys`. The first is OFED's, and the others those of AMD's releases.
pub(crate) const MEMORY_PEERS: [&str; 3] = [
    "kernel/mm/memory_peers",
    "kernel/memory_peers",
    "memory_peers",
];
pub(crate) const MAKER_OF_MACHINE: &str = "class/dmi/id/sys_vendor";
const MAKERS_OF_VMS: [&str; 7] = [
    "QEMU",
    "Xen",
    "VMware",
    "innotek",
    "Google",
    "Amazon EC2",
    "Microsoft",
];

#[derive(Clone, Debug, Default)]
pub(crate) struct Software {
    pub kernel: Option<String>,
    /// `None` for a snapshot that does not say.
    pub is_vm: Option<bool>,
    /// Each module that is loaded and states its version.
    pub modules: BTreeMap<String, String>,
    /// The clients that have registered with the kernel's RDMA core, such as `nv_mem`.
    pub memory_peers: BTreeSet<String>,
    pub nvidia: Option<NvidiaDriver>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NvidiaDriver {
    pub version: String,
    pub is_open: bool,
    /// `GrdmaPciTopoCheckOverride`: 1 allows peer access, 2 denies it, and 0 leaves that to the driver.
    pub topology_override: u8,
}

impl Software {
    pub(super) fn read(source: &Source) -> Self {
        let sys = &source.sys;
        let version_of = |name: &&str| {
            Some((
                (*name).to_owned(),
                sys.read(&format!("module/{name}/version")).ok()?,
            ))
        };
        let maker = sys.read(MAKER_OF_MACHINE).unwrap_or_default();
        // This machine's kernel and processor say nothing of a replay.
        let of_machine = |path| text_of(path).filter(|_| source.is_the_kernels());
        let has_hypervisor = || {
            of_machine("/proc/cpuinfo")
                .is_some_and(|it| it.split_whitespace().any(|flag| flag == "hypervisor"))
        };
        Self {
            kernel: of_machine("/proc/sys/kernel/osrelease").map(|it| it.trim().to_owned()),
            is_vm: Some(MAKERS_OF_VMS.iter().any(|it| maker.starts_with(it)) || has_hypervisor()),
            modules: MODULES.iter().filter_map(version_of).collect(),
            memory_peers: MEMORY_PEERS
                .iter()
                .flat_map(|path| sys.list(path).unwrap_or_default())
                .collect(),
            nvidia: NvidiaDriver::read(),
        }
    }

    /// The first two numbers of its release.
    pub(crate) fn kernel_version(&self) -> Option<(u32, u32)> {
        let mut numbers = self.kernel.as_ref()?.split(['.', '-']).map(str::parse);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    }
}

impl NvidiaDriver {
    const OPEN: &str = "Open Kernel Module";
    const OVERRIDE: &str = "GrdmaPciTopoCheckOverride:";

    fn read() -> Option<Self> {
        let text = text_of(&format!("{NVIDIA_DIRECTORY}/version"))?;
        let line = text
            .lines()
            .next()
            .filter(|line| line.contains("Kernel Module"))?;
        let is_version =
            |word: &&str| word.contains('.') && word.starts_with(|c: char| c.is_ascii_digit());
        let parameters = text_of(&format!("{NVIDIA_DIRECTORY}/params")).unwrap_or_default();
        let value = parameters
            .lines()
            .find_map(|line| line.strip_prefix(Self::OVERRIDE));
        Some(Self {
            version: line.split_whitespace().find(is_version)?.to_owned(),
            is_open: line.contains(Self::OPEN),
            topology_override: value.and_then(|it| it.trim().parse().ok()).unwrap_or(0),
        })
    }

    /// The files that `read` takes, each with its content, for a replay.
    pub(crate) fn files(&self) -> [(&'static str, String); 2] {
        let kind = if self.is_open {
            Self::OPEN
        } else {
            "Kernel Module"
        };
        [
            (
                "version",
                format!("NVRM version: NVIDIA UNIX {kind}  {}", self.version),
            ),
            (
                "params",
                format!("{} {}", Self::OVERRIDE, self.topology_override),
            ),
        ]
    }

    pub(crate) fn flavour(&self) -> &'static str {
        if self.is_open { "open" } else { "proprietary" }
    }

    pub(crate) fn release(&self) -> Option<u32> {
        self.version.split('.').next()?.parse().ok()
    }
}

fn text_of(path: &str) -> Option<String> {
    input_limits::read_lossy(path, input_limits::PROC_FILE)
}
