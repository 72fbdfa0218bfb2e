//! Judging RDMA from where this process runs: as its user, with its limits, mounts and network.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;

use super::in_sight::{InSight, NetworkSight, Opener, Stage};
use crate::host::{Class, Fault, Function, Host, Source, Status};
use crate::start::decide::ONLY_NVSWITCH_MANAGEMENT;
use crate::start::request::Memlock;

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

impl<'a> InSight<'a> {
    /// `root` is this process's own.
    pub(crate) fn here(root: &'a File, stage: Stage) -> Self {
        Self {
            stage,
            network: NetworkSight::Settled,
            root: Some(root.as_fd()),
            has_omni_path_node: false,
            memlock: Memlock::of_this_process(),
            opener: Opener::ThisProcess,
        }
    }
}

/// Why no device of `host` can be used here, and what to do about it.
pub(crate) fn why_no_device_here(host: &Host) -> String {
    const GIVE_ONE: &str =
        "give the container one, as with RDMA_VISIBLE_DEVICES, --device or a pod's resource";
    let has = |status: Status| host.devices().iter().any(|it| it.status() == status);
    if !host.has_class(Class::Verbs) {
        "/sys shows no RDMA device; on the host, load the card's driver and ib_uverbs".to_owned()
    } else if has(Status::Denied) {
        format!(
            "the RDMA devices are {}; ask the scheduler for one, as with --gres=nic:1",
            Status::Denied
        )
    } else if has(Status::Broken(Fault::NoNode)) {
        format!("/sys shows RDMA devices, but /dev/infiniband has no node of one; {GIVE_ONE}")
    } else if host.devices().iter().any(|it| it.is_usable()) {
        ONLY_NVSWITCH_MANAGEMENT.to_owned()
    } else if let Some(first) = host.devices().first() {
        format!(
            "no RDMA device can be used: {} is {}; use the host's network, or run `rdma-hook doctor` on the host",
            first.label(),
            first.status()
        )
    } else {
        format!("no RDMA device is here; {GIVE_ONE}")
    }
}
