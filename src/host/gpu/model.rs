//! A GPU and its maker.

use std::cell::OnceCell;

use super::nvidia;
use super::nvidia::Information;
use crate::host::fact::{Fact, Lazy};
use crate::host::pci::Function;
use crate::host::pci_address::PciAddress;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Maker {
    Nvidia,
    Amd,
}

impl Maker {
    pub(crate) const ALL: [Self; 2] = [Self::Nvidia, Self::Amd];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Nvidia => "nvidia",
            Self::Amd => "amd",
        }
    }

    pub(crate) fn vendor(self) -> u16 {
        match self {
            Self::Nvidia => 0x10de,
            Self::Amd => 0x1002,
        }
    }

    /// Whether `function` is a GPU that a container could have. One that is bound to another
    /// driver, such as vfio-pci, is not.
    pub(crate) fn made(self, function: &Function) -> bool {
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
pub(crate) struct Gpu {
    pub maker: Maker,
    pub address: PciAddress,
    pub function: Function,
    pub(crate) information: Lazy<Information>,
}

impl Gpu {
    pub(crate) fn new(maker: Maker, function: Function) -> Option<Self> {
        Some(Self {
            maker,
            address: function.pci()?,
            function,
            information: Lazy::unread(),
        })
    }

    /// What NVIDIA's driver says of it. Reading that wakes the GPU.
    pub(crate) fn information(&self) -> Option<&Information> {
        let read = || nvidia::read_information(&self.function.source, self.address).into();
        self.information.get(read).known()
    }
}

/// An AMD GPU's `/dev/dri/renderDN`. A GPU that is partitioned has several.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RenderNode {
    pub gpu: PciAddress,
    pub minor: u32,
}

/// Each list is read when it is first asked for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Gpus {
    pub nvidia: OnceCell<Vec<Gpu>>,
    pub amd: OnceCell<Vec<Gpu>>,
    pub render_nodes: OnceCell<Vec<RenderNode>>,
}
