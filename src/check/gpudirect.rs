//! `gpudirect`: whether a NIC can reach the memory of the container's GPUs. Files can show that it
//! cannot, and never that it works.

use serde::{Deserialize, Serialize};

use super::failure::{Culprit, Failure};
use super::probe::Answer;
use crate::host::software::{EFA_PEER_MEMORY, NVIDIA_PEER_MEMORY};
use crate::host::{Device, Fact, Family, Function, Host, Maker, NvidiaDriver, Software};
use crate::selection::Ruler;

pub(crate) const AWAITS_LIBRARY: &str =
    "it takes dma-buf, and no libibverbs of the container's has said that it can use that";

/// How a NIC can register a GPU's memory. The better comes later.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub(crate) enum Way {
    /// With the cause and the remedy.
    None(String),
    /// With what is not known.
    Unknown(String),
    /// If the container's libibverbs can use that.
    DmaBuf,
    PeerMemory,
}

/// What the host says, for the last step too, where NVIDIA's files may be covered.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct GpuDirect {
    way: Way,
    has_data_direct: bool,
    data_direct_obstacle: Option<Way>,
}

pub(crate) enum Finding {
    Yes(String),
    No(Failure),
    Unknown(String),
}

impl GpuDirect {
    /// `None` without a GPU or a device. With `are_sure` off, the container may have only some of `gpus`.
    pub(crate) fn on_host(
        host: &Host,
        gpus: &[Function],
        are_sure: bool,
        given: &[&Device],
    ) -> Option<Self> {
        let best_for = |gpu: &Function| {
            given
                .iter()
                .map(|device| Way::of(host.software(), gpu, device))
                .max()
        };
        let (mut has_data_direct, mut obstacles) = (false, Vec::new());
        for gpu in gpus {
            for function in Ruler::new(host, gpu, &[]).data_direct_functions() {
                has_data_direct = true;
                obstacles.extend(match data_direct_obstacle(host.software(), gpu, function) {
                    Some(Way::None(cause)) if !are_sure => Some(Way::Unknown(cause)),
                    obstacle => obstacle,
                });
            }
        }
        Some(Self {
            way: gpus.iter().map(best_for).min()??,
            has_data_direct,
            data_direct_obstacle: obstacles.into_iter().min(),
        })
    }

    /// Data Direct concerns only a job whose NCCL may use it.
    pub(super) fn for_job(&self, uses_data_direct: bool) -> Self {
        let obstacle = self
            .data_direct_obstacle
            .as_ref()
            .filter(|_| uses_data_direct);
        Self {
            way: obstacle.map_or(&self.way, |it| it.min(&self.way)).clone(),
            has_data_direct: self.has_data_direct && uses_data_direct,
            data_direct_obstacle: None,
        }
    }

    pub(crate) fn depends_on_library(&self) -> bool {
        self.way >= Way::DmaBuf && (self.way == Way::DmaBuf || self.has_data_direct)
    }

    /// `library` is the answer of the container's libibverbs, if there is one.
    pub(crate) fn finding(&self, library: Option<&Answer>) -> Finding {
        match (&self.way, library.map(|answer| answer.has_dma_buf)) {
            (Way::None(cause), _) => Finding::No(Culprit::Node.because(cause)),
            (Way::Unknown(cause), _) => Finding::Unknown(cause.clone()),
            (Way::PeerMemory, _) => Finding::Yes("peer memory".to_owned()),
            (Way::DmaBuf, Some(true)) => Finding::Yes("dma-buf".to_owned()),
            (Way::DmaBuf, Some(false)) => Finding::No(Culprit::Job.because(format!(
                "the container's libibverbs is too old for dma-buf, and the host has no {NVIDIA_PEER_MEMORY}; install rdma-core 34 or later in the image"
            ))),
            (Way::DmaBuf, None) => Finding::Unknown(AWAITS_LIBRARY.to_owned()),
        }
    }

    pub(crate) fn warning(&self, library: Option<&Answer>) -> Option<String> {
        (self.has_data_direct && library?.has_data_direct == Some(false)).then(|| {
            "the container's libmlx5 is too old for Data Direct, so NCCL takes the slower way through the CPU; install rdma-core 54 or later in the image".to_owned()
        })
    }
}

impl Way {
    pub(crate) fn of(software: &Software, gpu: &Function, device: &Device) -> Self {
        let has_module = |name: &str| software.modules.contains_key(name);
        let has_peer = |names: &[&str]| {
            names
                .iter()
                .any(|name| software.memory_peers.contains(*name))
        };
        let peer_memory_or = |is_there: bool, unknown: &str| {
            if is_there {
                Self::PeerMemory
            } else {
                Self::Unknown(unknown.to_owned())
            }
        };
        if gpu.vendor() == Fact::Known(Maker::Amd.vendor()) {
            return peer_memory_or(
                has_peer(&["amdkfd"]),
                "no file says whether AMD's driver offers dma-buf",
            );
        }
        if device.is_efa() {
            let names_nvidia = device
                .details()
                .p2p
                .as_ref()
                .is_some_and(|it| it.contains("NVIDIA"));
            return peer_memory_or(
                names_nvidia || has_module(EFA_PEER_MEMORY),
                "no file says whether the EFA driver takes dma-buf",
            );
        }
        match &software.nvidia {
            Some(NvidiaDriver {
                topology_override: 2,
                ..
            }) => Self::Unknown(
                "NVIDIA's driver has GrdmaPciTopoCheckOverride=2, which may deny it".to_owned(),
            ),
            _ if has_module(NVIDIA_PEER_MEMORY) || has_peer(&["nv_mem", "nv_mem_nc"]) => {
                Self::PeerMemory
            }
            None => Self::Unknown("the version of NVIDIA's driver cannot be read".to_owned()),
            Some(driver) if !driver.is_open && device.is_mellanox() => Self::None(format!(
                "NVIDIA's proprietary module is loaded without {NVIDIA_PEER_MEMORY}, so no NIC can register GPU memory; on the host, run `modprobe {NVIDIA_PEER_MEMORY}`, or install the open module"
            )),
            Some(_)
                if !matches!(
                    device.function.family(),
                    Family::Mlx5 | Family::MellanoxScalable
                ) =>
            {
                Self::Unknown(format!(
                    "no file says whether the driver of {} can reach GPU memory",
                    device.label()
                ))
            }
            // Enterprise kernels have dma-buf in older versions too.
            Some(_)
                if software.kernel_version().is_some_and(|it| it < (5, 12))
                    || cfg!(target_arch = "powerpc64") =>
            {
                Self::Unknown("this kernel may lack dma-buf for RDMA".to_owned())
            }
            Some(_) => Self::DmaBuf,
        }
    }
}

/// NVIDIA's driver refuses a Data Direct function that is in another IOMMU group than its GPU.
pub(crate) fn data_direct_obstacle(
    software: &Software,
    gpu: &Function,
    data_direct: &Function,
) -> Option<Way> {
    let (gpus, own) = gpu
        .iommu_group()
        .known()
        .zip(data_direct.iommu_group().known())?;
    let is_let_through = |driver: &NvidiaDriver| {
        driver.topology_override == 1 && driver.release().is_none_or(|it| it < 595)
    };
    let cause = format!(
        "the Data Direct function {} is in the IOMMU group {own}, and its GPU {} in {gpus}; on the host, see `rdma_topo check`",
        data_direct.address(),
        gpu.address()
    );
    (gpus != own).then(|| {
        if software.nvidia.as_ref().is_some_and(is_let_through) {
            Way::Unknown(cause)
        } else {
            Way::None(cause)
        }
    })
}
