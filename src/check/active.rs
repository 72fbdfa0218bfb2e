//! `active`: each device has a port that is up.

use super::failure::{Culprit, Failure};
use super::libraries::NameList;
use crate::host::Device;

const REPAIR: &str = "check the cable, the interface and the subnet manager (`rdma-hook doctor`)";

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
    let way_round = match faults.len() < given.len() {
        true => ", or select only the ports that are up, as with all+state=active",
        false => "",
    };
    Culprit::Node.for_faults(&faults, &format!("{REPAIR}{way_round}"))
}

/// Those that `NCCL_IB_HCA` names by their number, on a card whose other port is up.
pub(crate) fn inactive_ports(given: &[&Device], for_nccl: &NameList) -> Option<Failure> {
    let mut faults = Vec::new();
    for device in given.iter().filter(|it| for_nccl.names_in_full(it)) {
        for port in device
            .ports()
            .or_empty()
            .iter()
            .filter(|it| for_nccl.names_port(device, it.number))
        {
            if let Some(state) = port.state().known().filter(|it| *it != "active") {
                faults.push(format!(
                    "port {} of {} is not active (state: {state})",
                    port.number,
                    device.label()
                ));
            }
        }
    }
    Culprit::Node.for_faults(
        &faults,
        &format!("{REPAIR}, or take that port out of NCCL_IB_HCA"),
    )
}
