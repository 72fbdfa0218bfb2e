//! The ports that a job's variables choose among.

use crate::check::failure::DEVICES_SHOWN;
use crate::host::{Device, Port};
use crate::phrase::first_few;

pub(crate) struct GivenPort<'a> {
    /// Its device's RDMA name.
    pub name: &'a str,
    pub port: &'a Port,
}

/// NCCL and UCX reach EFA in other ways, so their settings for verbs do not concern it.
pub(crate) fn verbs_ports<'a>(given: &[&'a Device]) -> Vec<GivenPort<'a>> {
    let mut ports = Vec::new();
    for device in given.iter().filter(|device| !device.is_efa()) {
        let name = device.name().unwrap_or_default();
        ports.extend(
            device
                .ports_in_use()
                .into_iter()
                .map(|port| GivenPort { name, port }),
        );
    }
    ports
}

/// `mlx5_0:1, mlx5_1:1`
pub(crate) fn names_of<'a>(ports: impl IntoIterator<Item = &'a GivenPort<'a>>) -> String {
    first_few(ports.into_iter().map(GivenPort::label), DEVICES_SHOWN)
}

/// For a variable that names one GID index for all RoCE ports.
pub(crate) fn empty_gid_entries(setting: &str, index: u32, ports: &[&GivenPort]) -> Option<String> {
    let is_empty = |it: &&GivenPort| it.port.is_roce() && it.port.has_gid_at(index) == Some(false);
    let empty = names_of(ports.iter().copied().filter(is_empty));
    (!empty.is_empty()).then(|| format!("{setting} names an empty GID entry of {empty} (unset it, and the library finds the index)"))
}

impl GivenPort<'_> {
    pub(crate) fn label(&self) -> String {
        format!("{}:{}", self.name, self.port.number)
    }
}
