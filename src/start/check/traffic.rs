//! `traffic`: each device opens, registers memory, and carries an RDMA write to itself.

use super::gid::best_port;
use super::probe::{Answer, Trial};
use super::wording::with_remedy;
use crate::host::{Device, Port};

pub(crate) fn trial_of(device: &Device) -> Trial<'_> {
    let port = best_port(device).filter(|port| has_loop(device, port));
    Trial {
        name: device.name().unwrap_or_default(),
        path: port.map(|port| (port.number, port.gid_index().unwrap_or(0))),
    }
}

/// EFA has no reliable connections, and iWARP makes one only through a listening peer.
fn has_loop(device: &Device, port: &Port) -> bool {
    !device.is_efa() && !port.is_iwarp()
}

/// What a device that passes has done.
pub(crate) fn proof_of(trial: &Trial) -> &'static str {
    match trial.path {
        Some(_) => "carried an RDMA write to itself",
        None => "opened and registered memory; its transport has no loop to write through",
    }
}

pub(crate) fn failed_trials(given: &[&Device], answer: &Answer) -> Option<String> {
    let mut faults = Vec::new();
    for device in given {
        let label = device.label();
        match answer.trials.get(device.name().unwrap_or_default()) {
            Some(Ok(())) => {}
            Some(Err(failure)) => faults.push(format!("on {label}, {failure}")),
            None => {
                // The devices after this one were never tried.
                faults.push(format!("on {label}, libibverbs {}", answer.ending.text()));
                break;
            }
        }
    }
    let remedy = "check the port and its GID (`rdma-hook check ready`), the memlock limit, the \
                  rdma cgroup's limits and dmesg";
    with_remedy(&faults, remedy)
}
