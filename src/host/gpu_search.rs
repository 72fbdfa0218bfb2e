//! Finding a host's GPUs.

use std::path::Path;

use super::gpu::{Gpu, Maker, NVIDIA_DIRECTORY, RenderNode, amd, nvidia};
use super::inventory::Host;
use super::pci::Function;
use super::pci_address::PciAddress;

impl Host {
    /// NVIDIA's in PCI order, as their own tools number them, and then AMD's.
    pub(crate) fn gpus(&self) -> Vec<&Gpu> {
        self.nvidia_gpus().iter().chain(self.amd_gpus()).collect()
    }

    /// Those that the driver lists, or while it is not loaded those on the bus.
    pub(crate) fn nvidia_gpus(&self) -> &[Gpu] {
        self.gpus
            .nvidia
            .get_or_init(|| match nvidia::listed(&self.source) {
                Some(addresses) => self.gpus_at(Maker::Nvidia, addresses),
                None => self.gpus_on_the_bus(Maker::Nvidia),
            })
    }

    pub(crate) fn has_nvidia_driver(&self) -> bool {
        !self.source.is_live() || Path::new(NVIDIA_DIRECTORY).exists()
    }

    pub(crate) fn amd_gpus(&self) -> &[Gpu] {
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

    pub(crate) fn render_nodes(&self) -> &[RenderNode] {
        self.gpus
            .render_nodes
            .get_or_init(|| amd::render_nodes(&self.source))
    }

    /// The GPUs that NVIDIA's hook has selected for the container at `rootfs`, if it has run.
    pub(crate) fn gpus_selected_in(&self, rootfs: &Path) -> Option<Vec<PciAddress>> {
        nvidia::selected_in(&self.source, rootfs)
    }

    /// The N of each `/dev/nvidiaN` that the job's device cgroup denies.
    pub(crate) fn denied_nvidia_minors(&self) -> Vec<u32> {
        nvidia::denied_minors(&self.source)
    }

    pub(crate) fn is_denied(&self, node: RenderNode) -> bool {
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
