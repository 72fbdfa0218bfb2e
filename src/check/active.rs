//! `active`: each device has a port that is up.

use super::failure::{Culprit, Failure};
use crate::host::Device;

pub(crate) fn inactive_devices(given: &[&Device]) -> Option<Failure> {
    let mut faults = Vec::new();
    for device in given {
        if !device.has_active_port() {
            let port = device.ports().or_empty().first();
            let state = port.and_then(|port| port.state().known());
            faults.push(match state {
                Some(state) => format!("{} has no active port (state: {state})", device.label()),
                None => format!("the port state of {} cannot be read", device.label()),
            });
        }
    }
    let remedy = "check the cable, the interface and the subnet manager (`rdma-hook doctor`), or \
                  leave the device out";
    Culprit::Node.for_faults(&faults, remedy)
}
