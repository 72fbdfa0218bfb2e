//! A host's GPUs, found without their makers' libraries.

mod amd;
mod nvidia;

use std::cell::OnceCell;
use std::path::Path;

use super::fact::Lazy;
use super::{Fact, Function, Host, PciAddress};

pub use nvidia::{Information, PROC_DIRECTORY};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Maker {
    Nvidia,
    Amd,
}

impl Maker {
    pub const ALL: [Self; 2] = [Self::Nvidia, Self::Amd];

    pub fn name(self) -> &'static str {
        match self {
            Self::Nvidia => "nvidia",
            Self::Amd => "amd",
        }
    }

    fn vendor(self) -> u16 {
        match self {
            Self::Nvidia => 0x10de,
            Self::Amd => 0x1002,
        }
    }

    /// Whether `function` is a GPU that a container could have. One that is bound to another
    /// driver, such as vfio-pci, is not.
    fn made(self, function: &Function) -> bool {
        let is_gpu_class = |class: u16| matches!(class >> 8, 0x03 | 0x12);
        function.vendor() == Fact::Known(self.vendor())
            && function.class().map(is_gpu_class).is_true()
            && matches!(
                function.driver(),
                Fact::Absent | Fact::Known("nvidia" | "amdgpu")
            )
    }
}

#[derive(Clone, Debug)]
pub struct Gpu {
    pub maker: Maker,
    pub address: PciAddress,
    pub function: Function,
    pub(super) information: Lazy<Information>,
}

impl Gpu {
    pub(super) fn new(maker: Maker, function: Function) -> Option<Self> {
        Some(Self {
            maker,
            address: function.pci()?,
            function,
            information: Lazy::unread(),
        })
    }

    /// What NVIDIA's driver says of it. Reading that wakes the GPU.
    pub fn information(&self) -> Option<&Information> {
        let read = || nvidia::read_information(&self.function.source, self.address).into();
        self.information.get(read).known()
    }
}

/// An AMD GPU's `/dev/dri/renderDN`. A GPU that is partitioned has several.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RenderNode {
    pub gpu: PciAddress,
    pub minor: u32,
}

/// Each list is read when it is first asked for.
#[derive(Clone, Debug, Default)]
pub(super) struct Gpus {
    pub nvidia: OnceCell<Vec<Gpu>>,
    pub amd: OnceCell<Vec<Gpu>>,
    pub render_nodes: OnceCell<Vec<RenderNode>>,
}

impl Host {
    /// NVIDIA's in PCI order, as their own tools number them, and then AMD's.
    pub fn gpus(&self) -> Vec<&Gpu> {
        self.nvidia_gpus().iter().chain(self.amd_gpus()).collect()
    }

    /// Those that the driver lists, or while it is not loaded those on the bus.
    pub fn nvidia_gpus(&self) -> &[Gpu] {
        self.gpus
            .nvidia
            .get_or_init(|| match nvidia::listed(&self.source) {
                Some(addresses) => self.gpus_at(Maker::Nvidia, addresses),
                None => self.gpus_on_the_bus(Maker::Nvidia),
            })
    }

    pub fn has_nvidia_driver(&self) -> bool {
        !self.source.is_live() || Path::new(PROC_DIRECTORY).exists()
    }

    pub fn amd_gpus(&self) -> &[Gpu] {
        self.gpus.amd.get_or_init(|| {
            let mut addresses = Vec::from_iter(self.render_nodes().iter().map(|node| node.gpu));
            // The driver hides from a job the GPUs that its cgroup denies.
            addresses.extend(
                self.gpus_on_the_bus(Maker::Amd)
                    .iter()
                    .map(|gpu| gpu.address),
            );
            self.gpus_at(Maker::Amd, addresses)
        })
    }

    pub fn render_nodes(&self) -> &[RenderNode] {
        self.gpus
            .render_nodes
            .get_or_init(|| amd::render_nodes(self))
    }

    /// The GPUs that NVIDIA's hook has selected for the container at `rootfs`, if it has run.
    pub fn gpus_selected_in(&self, rootfs: &Path) -> Option<Vec<PciAddress>> {
        nvidia::selected_in(&self.source, rootfs)
    }

    /// The N of each `/dev/nvidiaN` that the job's device cgroup denies.
    pub fn denied_nvidia_minors(&self) -> Vec<u32> {
        nvidia::denied_minors(&self.source)
    }

    pub fn is_denied(&self, node: RenderNode) -> bool {
        self.source
            .is_denied(&format!("/dev/dri/renderD{}", node.minor))
    }

    fn gpus_at(&self, maker: Maker, mut addresses: Vec<PciAddress>) -> Vec<Gpu> {
        addresses.sort_unstable();
        addresses.dedup();
        let mut gpus = Vec::new();
        for address in addresses {
            gpus.extend(
                self.pci_function(address)
                    .and_then(|it| Gpu::new(maker, it)),
            );
        }
        gpus
    }

    fn gpus_on_the_bus(&self, maker: Maker) -> Vec<Gpu> {
        let functions = self.pci_functions().iter();
        let made = functions.filter(|function| maker.made(function));
        self.gpus_at(maker, made.filter_map(Function::pci).collect())
    }
}

/// The N of a name such as `nvidiaN` or `renderDN`.
pub fn number_after(prefix: &str, name: &str) -> Option<u32> {
    name.strip_prefix(prefix)?.parse().ok()
}
