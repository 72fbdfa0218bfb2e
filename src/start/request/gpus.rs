//! Which GPUs a container has, for `near=gpus`. Each route shows them in its own way.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::gpu_list;
use crate::host::{Function, Gpu, Host, PciAddress};
use crate::phrase::{counted, quote};
use crate::variables::{CUDA_GPUS, SLURM_GPUS, VISIBLE_GPUS, Variables};

/// Where a container's GPUs show.
#[derive(Clone, Debug)]
pub(crate) enum GpuSigns {
    /// The container has what the job's cgroup lets open, unless NVIDIA's hook has selected fewer
    /// in this root directory.
    Enroot(Option<PathBuf>),
    Config(GpuNodes),
    /// A person has named them, for `plan` or `try`.
    Listed(String),
}

/// The GPUs' nodes that an OCI config passes.
#[derive(Clone, Debug, Default)]
pub(crate) struct GpuNodes {
    pub nvidia_minors: BTreeSet<u32>,
    pub render_minors: BTreeSet<u32>,
    /// `/dev/dri` is mounted in.
    pub every_render_node: bool,
    /// Whether NVIDIA's hook will add the GPUs that the container names. CUDA's images name them all.
    pub has_nvidias_hook: bool,
    /// The GPUs that NVIDIA's device plugin has named by mounts, which beat the variable.
    pub named_by_mounts: Vec<String>,
}

pub(crate) struct ContainersGpus {
    pub functions: Vec<Function>,
    /// Says why these are all of the node's.
    pub warning: Option<String>,
}

impl ContainersGpus {
    /// It fails only for a person's list, which they can correct.
    pub(crate) fn find(host: &Host, signs: &GpuSigns, variables: &Variables) -> Result<Self> {
        let found = match signs {
            GpuSigns::Enroot(rootfs) => {
                under_enroot(host, rootfs.as_ref(), variables.value(VISIBLE_GPUS))
            }
            GpuSigns::Config(nodes) => in_config(host, nodes, variables.value(VISIBLE_GPUS)),
            GpuSigns::Listed(list) if gpu_list::has_mig_uuid(list) => listed(list, &host.gpus()),
            GpuSigns::Listed(list) => {
                let addresses = match gpu_list::unmarked_functions(list, host) {
                    Some(addresses) => addresses,
                    None => gpu_list::parse(list, &host.gpus()).context("--gpus")?,
                };
                return Ok(Self::at(host, addresses, None));
            }
        };
        Ok(
            match found.and_then(|it| as_many_as_slurm_says(it, variables)) {
                Ok(addresses) => Self::at(host, addresses, None),
                Err(cause) => {
                    let warning = format!(
                        "near=gpus takes all of the node's GPUs, because the container's cannot \
                         be told: {cause:#}"
                    );
                    Self::at(host, addresses_of(&host.gpus()), Some(warning))
                }
            },
        )
    }

    fn at(host: &Host, addresses: Addresses, warning: Option<String>) -> Self {
        let functions = addresses.into_iter().filter_map(|it| host.pci_function(it));
        Self {
            functions: functions.collect(),
            warning,
        }
    }
}

type Addresses = BTreeSet<PciAddress>;

fn under_enroot(host: &Host, rootfs: Option<&PathBuf>, visible: &str) -> Result<Addresses> {
    let mut addresses = Addresses::new();
    if host.has_nvidia_driver() {
        let mut open: Vec<_> = host.nvidia_gpus().iter().collect();
        let selected = rootfs.and_then(|rootfs| host.gpus_selected_in(rootfs));
        if let Some(selected) = &selected {
            open.retain(|gpu| selected.contains(&gpu.address));
        }
        drop_denied(host, &mut open)?;
        // In a job, NVIDIA's indices count only the GPUs that open.
        addresses = match selected {
            // No file says whose slice that is, but the job's cgroup has.
            None if gpu_list::has_mig_uuid(visible) && open.len() < host.nvidia_gpus().len() => {
                addresses_of(&open)
            }
            None if !visible.is_empty() => listed(visible, &open)?,
            _ => addresses_of(&open),
        };
    }
    let open_nodes = host
        .render_nodes()
        .iter()
        .filter(|node| !host.is_denied(**node));
    addresses.extend(open_nodes.map(|node| node.gpu));
    Ok(addresses)
}

/// No GPU is woken to learn its minor unless some are denied.
fn drop_denied(host: &Host, gpus: &mut Vec<&Gpu>) -> Result<()> {
    let denied = host.denied_nvidia_minors();
    if denied.is_empty() {
        return Ok(());
    }
    let mut open = Vec::new();
    for &gpu in gpus.iter() {
        let minor = minor_of(gpu)
            .with_context(|| format!("the driver gives no minor for the GPU {}", gpu.address))?;
        if !denied.contains(&minor) {
            open.push(gpu);
        }
    }
    *gpus = open;
    Ok(())
}

/// The nodes come first, because CDI sets the variable to `void`.
fn in_config(host: &Host, nodes: &GpuNodes, visible: &str) -> Result<Addresses> {
    let mut addresses = Addresses::new();
    for &minor in &nodes.nvidia_minors {
        let mut gpus = host.nvidia_gpus().iter();
        let gpu = gpus.find(|gpu| minor_of(gpu) == Some(minor));
        let gpu = gpu.with_context(|| format!("the driver lists no GPU for /dev/nvidia{minor}"))?;
        addresses.insert(gpu.address);
    }
    if nodes.every_render_node || !nodes.render_minors.is_empty() {
        for node in host.render_nodes() {
            if nodes.every_render_node || nodes.render_minors.contains(&node.minor) {
                addresses.insert(node.gpu);
            }
        }
    }
    let named = match &nodes.named_by_mounts[..] {
        [] if nodes.has_nvidias_hook => visible.to_owned(),
        names => names.join(","),
    };
    if addresses.is_empty() && !named.is_empty() {
        return listed(&named, &Vec::from_iter(host.nvidia_gpus()));
    }
    Ok(addresses)
}

fn listed(list: &str, gpus: &[&Gpu]) -> Result<Addresses> {
    gpu_list::parse(list, gpus).with_context(|| format!("its list is {}", quote(list)))
}

/// pyxis starts a node's container from its first task, which may have only some of the GPUs.
fn as_many_as_slurm_says(found: Addresses, variables: &Variables) -> Result<Addresses> {
    let has_declined = found.is_empty() && gpu_list::is_none(variables.value(VISIBLE_GPUS));
    // Slurm counts each MIG slice as a GPU.
    let slices = gpu_list::count_slices(variables.value(VISIBLE_GPUS))
        .max(gpu_list::count_slices(variables.value(CUDA_GPUS)));
    match variables.value(SLURM_GPUS).parse::<usize>() {
        Ok(count) if found.len().max(slices) < count && !has_declined => bail!(
            "{SLURM_GPUS} is {count}, but the hook sees {}, as with --gpus-per-task",
            counted(found.len(), "GPU")
        ),
        _ => Ok(found),
    }
}

fn minor_of(gpu: &Gpu) -> Option<u32> {
    gpu.information()?.minor
}

fn addresses_of(gpus: &[&Gpu]) -> Addresses {
    gpus.iter().map(|gpu| gpu.address).collect()
}
