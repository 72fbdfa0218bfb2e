//! Which of a job's devices must work. One that the job will not use fails nothing.

use super::facts::{Facts, Named};
use super::failure::DEVICES_SHOWN;
use super::gid::missing_gids;
use super::libraries::NameList;
use crate::host::Device;
use crate::phrase::first_few;

pub(crate) struct Needed<'a> {
    pub devices: Vec<&'a Device>,
    /// Those that are left out only because they are down.
    down: Vec<&'a Device>,
}

impl<'a> Needed<'a> {
    /// `for_nccl` is the job's `NCCL_IB_HCA`.
    pub(crate) fn of(facts: &Facts<'a>, for_nccl: &NameList) -> Self {
        let (offered, is_requested) = match facts.named {
            Named::Outright(devices) => return Self::all_of(devices.to_vec()),
            Named::ByRequest(devices) => (devices.to_vec(), true),
            Named::Nothing => (facts.devices.to_vec(), false),
            Named::NothingAmongOthers => (with_a_gid(facts.devices), false),
        };
        let mut taken = offered.clone();
        taken.retain(|device| device.is_efa() || for_nccl.takes_a_port_of(device));
        match (taken.is_empty(), is_requested) {
            (false, true) => Self::all_of(taken),
            (false, false) => Self::live_or_named(taken, for_nccl),
            // Such a list is a fault of its own, and says nothing of what the job will use.
            (true, _) => Self::live_or_named(offered, for_nccl),
        }
    }

    pub(crate) fn warning(&self) -> Option<String> {
        let labels = first_few(self.down.iter().map(|it| it.label()), DEVICES_SHOWN);
        (!self.down.is_empty()).then(|| {
            format!("no port of {labels} is active, so the job goes without; if it must not, name its devices")
        })
    }

    fn all_of(devices: Vec<&'a Device>) -> Self {
        Self {
            devices,
            down: Vec::new(),
        }
    }

    fn live_or_named(devices: Vec<&'a Device>, for_nccl: &NameList) -> Self {
        if !devices.iter().any(|device| device.has_active_port()) {
            return Self::all_of(devices);
        }
        let (devices, down) = devices
            .into_iter()
            .partition(|device| device.has_active_port() || for_nccl.names_in_full(device));
        Self { devices, down }
    }
}

/// A VF whose interface is in another pod may show this one no GID. If none has one, all are kept.
fn with_a_gid<'a>(devices: &[&'a Device]) -> Vec<&'a Device> {
    let mut usable = devices.to_vec();
    usable.retain(|device| missing_gids(&[device]).is_none());
    if usable.is_empty() {
        devices.to_vec()
    } else {
        usable
    }
}
