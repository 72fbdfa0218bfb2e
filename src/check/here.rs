//! Judging RDMA from where this process runs: as its user, with its limits, mounts and network.

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use nix::errno::Errno;

use super::facts::{Facts, Launcher, Named, Witness};
use super::failure::{Culprit, Failure};
use super::nodes::error_on_opening;
use crate::host::{Class, Device, Fault, Function, Host, Source, Status};
use crate::process;
use crate::variables::Variables;

pub(crate) const ONLY_NVSWITCH_MANAGEMENT: &str =
    "this host's only RDMA devices manage its NVSwitches, and reach no other node";

pub(crate) fn devices_here() -> Result<Host> {
    Host::scan(&Rc::new(Source::from_inside()?))
}

/// Those whose node is here, and may be opened.
pub(crate) fn gpus_here(host: &Host) -> Vec<Function> {
    let opens = |node: String| Path::new(&node).exists() && !host.source.is_denied(&node);
    let mut gpus = host.gpus();
    gpus.retain(|gpu| {
        let mut render_nodes = host
            .render_nodes()
            .iter()
            .filter(|node| node.gpu == gpu.address);
        render_nodes.any(|node| opens(format!("/dev/dri/renderD{}", node.minor)))
            || gpu
                .information()
                .and_then(|it| it.minor)
                .is_some_and(|minor| opens(format!("/dev/nvidia{minor}")))
    });
    gpus.into_iter().map(|gpu| gpu.function.clone()).collect()
}

impl<'a> Facts<'a> {
    pub(super) fn here(
        devices: &'a [&'a Device],
        variables: &'a Variables,
        launcher: Launcher,
        witness: Witness<'a>,
    ) -> Self {
        let is_closed = |device: &&Device| {
            matches!(error_on_opening(device), Some(Errno::EACCES | Errno::EPERM))
        };
        Self {
            devices,
            named: Named::ByRequest(devices),
            closed_devices: devices.iter().copied().filter(is_closed).collect(),
            variables,
            launcher,
            witness,
            memlock: process::lockable_memory(),
            is_connected: true,
            gpu_direct: None,
        }
    }
}

pub(crate) fn launcher_here(variables: &Variables) -> Launcher {
    let engines_marks = ["/.dockerenv", "/run/.containerenv"];
    if variables.is_in_slurm_job() {
        Launcher::Slurm
    } else if process::is_in_pod() {
        Launcher::Kubernetes
    } else if !engines_marks.iter().any(|mark| Path::new(mark).exists()) {
        Launcher::Shell
    } else if process::is_in_initial_user_namespace() {
        Launcher::Engine
    } else {
        Launcher::RootlessEngine
    }
}

/// Why no device of `host` can be used here, and what to do about it.
pub(crate) fn why_no_device_here(host: &Host, launcher: Launcher) -> Failure {
    let ask_for_one = match launcher {
        Launcher::Kubernetes => "request the RDMA device plugin's resource for the container",
        Launcher::Engine | Launcher::RootlessEngine => {
            "ask for one with RDMA_VISIBLE_DEVICES or --device"
        }
        Launcher::Shell | Launcher::Slurm => "ask for one with RDMA_VISIBLE_DEVICES",
    };
    let has = |status: Status| host.devices().iter().any(|it| it.status() == status);
    if !host.has_class(Class::Verbs) {
        Culprit::Node
            .because("/sys shows no RDMA device; on the host, load the card's driver and ib_uverbs")
    } else if has(Status::Denied) {
        Culprit::Job.because(format!(
            "the RDMA devices are {}; ask the scheduler for one, as with --gres=nic:1",
            Status::Denied
        ))
    } else if has(Status::Broken(Fault::NoNode)) {
        Culprit::Job.because(format!(
            "/sys shows RDMA devices, but /dev/infiniband has no node of one; {ask_for_one}"
        ))
    } else if host.devices().iter().any(|it| it.is_usable()) {
        Culprit::Node.because(ONLY_NVSWITCH_MANAGEMENT)
    } else if let Some(first) = host.devices().first() {
        Culprit::Node.because(format!(
            "no RDMA device can be used: {} is {}; use the host's network, or run `rdma-hook doctor` on the host",
            first.label(),
            first.status()
        ))
    } else {
        Culprit::Job.because(format!("no RDMA device is here; {ask_for_one}"))
    }
}
