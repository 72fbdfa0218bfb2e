//! The ports that a job's libraries choose among.

use super::usage::{Fault, Reason, UsedPort};
use crate::check::facts::Facts;
use crate::check::failure::DEVICES_SHOWN;
use crate::host::{Device, Port};
use crate::phrase::{counted, first_few};

#[derive(Clone, Copy)]
pub(super) struct JobPort<'a> {
    pub device: &'a Device,
    pub port: &'a Port,
}

/// All of them, up or down.
pub(super) fn ports_of<'a>(facts: &Facts<'a>) -> Vec<JobPort<'a>> {
    let of_device = |&device: &&'a Device| {
        let ports = device.ports().or_empty().iter();
        ports.map(move |port| JobPort { device, port })
    };
    facts.devices.iter().flat_map(of_device).collect()
}

/// NCCL and UCX reach EFA in other ways, so their settings for verbs do not concern it.
pub(super) fn verbs_ports_of<'a>(facts: &Facts<'a>) -> Vec<JobPort<'a>> {
    let mut ports = ports_of(facts);
    ports.retain(|it| !it.device.is_efa());
    ports
}

/// A node with EFA may also have a few other functions, which manage its NVSwitches.
pub(super) fn is_on_efa(facts: &Facts) -> bool {
    2 * facts.devices.iter().filter(|it| it.is_efa()).count() > facts.devices.len()
}

/// `mlx5_0:1, mlx5_1:1`
pub(super) fn names_of<'a>(ports: impl IntoIterator<Item = &'a JobPort<'a>>) -> String {
    first_few(ports.into_iter().map(JobPort::label), DEVICES_SHOWN)
}

/// `7 of 8 ports`
pub(super) fn share_of(used: usize, facts: &Facts) -> String {
    format!("{used} of {}", counted(ports_of(facts).len(), "port"))
}

/// For a variable that names one GID index for all RoCE ports.
pub(super) fn empty_gid_entries(setting: &str, index: u32, ports: &[JobPort]) -> Option<Fault> {
    let is_empty = |it: &&JobPort| {
        it.port.is_roce()
            && it.port.look_at_gids(|table| table.entry(index).is_none()) == Some(true)
    };
    let empty = names_of(ports.iter().filter(is_empty));
    (!empty.is_empty()).then(|| {
        let cause = format!("{setting} names an empty GID entry of {empty}");
        Reason::Mistake.for_error(
            cause,
            "unset it, or take the index that `rdma-hook check` shows",
        )
    })
}

/// `None` while the job has a port that is up.
pub(super) fn no_active_port(facts: &Facts) -> Option<Fault> {
    (!ports_of(facts).iter().any(JobPort::is_active)).then(|| {
        Reason::Lack
            .for_tcp("no RDMA port is active", "see `rdma-hook check ready`")
            .of_the_node()
    })
}

impl<'a> JobPort<'a> {
    /// Its device's RDMA name.
    pub(super) fn name(&self) -> &'a str {
        self.device.name().unwrap_or_default()
    }

    pub(super) fn label(&self) -> String {
        format!("{}:{}", self.name(), self.port.number)
    }

    /// A state that cannot be read may be anything.
    pub(super) fn is_active(&self) -> bool {
        self.port
            .state()
            .known()
            .is_none_or(|state| state == "active")
    }

    pub(super) fn used_with(&self, gid_index: Option<u32>) -> UsedPort {
        UsedPort {
            device: self.name().to_owned(),
            port: self.port.number,
            gid_index,
        }
    }
}
