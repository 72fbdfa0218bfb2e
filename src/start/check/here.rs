//! Judging RDMA from where this process runs: as its user, with its limits, mounts and network.

use std::fs::File;
use std::os::fd::AsFd;
use std::rc::Rc;

use anyhow::Result;

use super::in_sight::{InSight, NetworkSight, Opener, Stage};
use crate::start::host::{Class, Fault, Host, Source, Status};
use crate::start::request::Memlock;

pub(crate) fn devices_here() -> Result<Host> {
    Host::scan(&Rc::new(Source::from_inside()?))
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
