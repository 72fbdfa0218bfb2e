//! `device`: the job's user can open each node.

use nix::errno::Errno;

use super::failure::{Culprit, Failure};
use crate::host::{Device, NodeFile};

/// Opens the device's verbs node as this process is now, and closes it again.
pub(crate) fn error_on_opening(device: &Device) -> Option<Errno> {
    let path = format!("infiniband/{}", device.verbs_name());
    device.source().dev.try_to_open(&path).err()
}

pub(crate) fn closed_nodes(closed: &[&Device]) -> Option<Failure> {
    let mut faults = Vec::new();
    for device in closed {
        let node = device.verbs();
        if let NodeFile::Device { mode, .. } = node.file {
            faults.push(format!(
                "this user cannot open {} (mode {mode:04o}) of {}",
                node.path(),
                device.label()
            ));
        }
    }
    let remedy = "give it the mode 0666 on the host, as rdma-core's udev rule does; under SELinux, \
                  see `rdma-hook doctor`";
    Culprit::Node.for_faults(&faults, remedy)
}
