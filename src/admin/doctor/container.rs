//! `doctor` in a container, which is meant to lack much of what a host has.

use std::path::Path;

use super::check::Check;
use super::finding::Finding;
use crate::host::Host;
use crate::host::cover::is_in_served_container;
use crate::process;

/// Each would report as missing what the container was not given.
pub(crate) const HOST_CHECKS: [Check; 9] = [
    Check::Broken,
    Check::Default,
    Check::ExclusiveMode,
    Check::IbUmad,
    Check::NoVerbs,
    Check::NodeMissing,
    Check::NotInstalled,
    Check::NothingWorks,
    Check::RdmaUcm,
];
/// Docker's, podman's and Apptainer's.
const MARKS: [&str; 3] = ["/.dockerenv", "/run/.containerenv", "/.singularity.d"];

pub(crate) fn note_if_inside(host: &Host) -> Option<Finding> {
    let is_marked = MARKS.iter().any(|path| Path::new(path).exists()) || process::is_in_pod();
    // A replay stands for a host, wherever it runs.
    (is_in_served_container() || (is_marked && host.source.is_the_kernels())).then(|| {
        Check::InContainer.finding("this is a container, so the checks of the host's nodes, modules and hooks are left out",
            "run `rdma-hook check` to learn whether RDMA works here, and `doctor` on the host",
        )
    })
}
