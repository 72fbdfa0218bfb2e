//! `traffic`: each device opens, registers memory, and carries an RDMA write to itself.

use super::facts::Facts;
use super::failure::{Culprit, Failure};
use super::gid::best_port;
use super::libraries::NcclSettings;
use super::memlock::low_memlock;
use super::probe::{Answer, Depth, Trial};
use crate::host::{Device, Port};

pub(crate) fn trial_of(device: &Device, nccl: &NcclSettings) -> Trial {
    Trial {
        name: device.name().unwrap_or_default().to_owned(),
        depth: write_through(device, nccl).unwrap_or(Depth::Register),
    }
}

/// What a device that passes has done.
pub(crate) fn proof_of(device: &Device, nccl: &NcclSettings) -> String {
    match write_through(device, nccl) {
        Ok(_) => "carried an RDMA write to itself".to_owned(),
        Err(reason) => format!("opened and registered memory; {reason}"),
    }
}

/// The error says why a healthy device cannot write to itself.
fn write_through(device: &Device, nccl: &NcclSettings) -> Result<Depth, &'static str> {
    // EFA has no reliable connections, and iWARP makes one only through a listening peer.
    let port = best_port(device)
        .filter(|port| !device.is_efa() && !port.is_iwarp())
        .ok_or("its transport has no loop to write through")?;
    let gid_index = port.gid_index().unwrap_or(0);
    if port.is_roce() && is_in_vrf(device, port, gid_index) {
        return Err("in a VRF, the kernel finds no way from an address to itself");
    }
    Ok(Depth::Write {
        port: port.number,
        gid_index,
        pkey_index: pkey_index_of(port, nccl),
    })
}

/// Without a choice of the job's, UCX and MPI take the first key that makes the port a full member.
pub(crate) fn pkey_index_of(port: &Port, nccl: &NcclSettings) -> u16 {
    let chosen = nccl
        .pkey_index()
        .filter(|index| port.pkey_at(*index).is_some());
    chosen.or_else(|| port.full_pkey_index()).unwrap_or(0)
}

fn is_in_vrf(device: &Device, port: &Port, gid_index: u32) -> bool {
    let own = device.interfaces().or_empty().first().cloned();
    let interface = port.interface_of_gid(gid_index).or(own);
    interface.is_some_and(|name| device.source().has_master(&name))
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

/// A real driver fails or crashes on the stand-in nodes of a replay, which says nothing about the library.
pub(crate) fn on_a_replay(facts: &Facts) -> Option<Failure> {
    let message = "a replay carries no traffic; run this on the real machine";
    let is_replay = facts.devices.iter().any(|it| it.is_stand_in());
    is_replay.then(|| Culprit::Job.because(message))
}
