//! `traffic`: each device opens, registers memory, and carries an RDMA write to itself.

use super::facts::Facts;
use super::failure::{Culprit, Failure};
use super::gid::best_port;
use super::memlock::low_memlock;
use super::probe::{Answer, Trial};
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

pub(crate) fn failed_trials(facts: &Facts, answer: &Answer) -> Option<Failure> {
    let mut faults = Vec::new();
    for device in facts.devices {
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
    let limit = facts.memlock.ok();
    if let Some(low) = limit.and_then(|limit| low_memlock(limit, facts.launcher))
        && answer.has_failed_for_memory
    {
        return low.culprit.for_faults(&faults, &low.message);
    }
    let remedy =
        "check the port and its GID (`rdma-hook check ready`), the rdma cgroup's limits and dmesg";
    Culprit::Node.for_faults(&faults, remedy)
}
