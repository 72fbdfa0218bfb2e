//! Which of a job's devices must work. One that the job will not use fails nothing.

use super::facts::{Facts, Named};
use super::failure::DEVICES_SHOWN;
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
            Named::ByRequest(devices) => (devices, true),
            Named::Nothing => (facts.devices, false),
        };
        let mut taken = offered.to_vec();
        taken.retain(|device| device.is_efa() || for_nccl.takes_a_port_of(device));
        match (taken.is_empty(), is_requested) {
            (false, true) => Self::all_of(taken),
            (false, false) => Self::live_or_named(taken, for_nccl),
            // Such a list is a fault of its own, and says nothing of what the job will use.
            (true, _) => Self::live_or_named(offered.to_vec(), for_nccl),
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
