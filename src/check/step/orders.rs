//! Where the step's files are, and what the hook tells it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::check::facts::Launcher;
use crate::check::gpudirect::GpuDirect;
use crate::policy::Requirements;
use crate::process::Rlimit;

/// In the cover on `/dev/infiniband`: the one place where the hook can make a directory in any
/// container without changing the image or the host.
pub(crate) const STEP_DIRECTORY: &str = "/dev/infiniband/.rdma-hook";
/// Configs and CDI specs store these two command lines.
pub(crate) const STEP_PROGRAM: &str = "/dev/infiniband/.rdma-hook/rdma-hook";
pub(crate) const BEFORE_COMMAND: [&str; 3] = [STEP_PROGRAM, "step", "--"];
pub(crate) const AS_START_HOOK: [&str; 3] = ["rdma-hook", "step", "--start-hook"];

/// The other names in the directory.
pub(crate) const ORDERS_FILE: &str = "orders.json";
/// A named pipe. The hook's relay reads one line of `Findings` from it, and then closes it for good.
pub(crate) const CHANNEL: &str = "findings";

/// Only the build that wrote them reads them, so their form is no promise.
#[derive(Deserialize, Serialize)]
pub(crate) struct Orders {
    pub requirements: Requirements,
    /// The verbs nodes of the devices that the container was given.
    pub nodes: Vec<String>,
    /// Those of them that must work, if that is known.
    pub own_nodes: Vec<String>,
    pub gpu_direct: Option<GpuDirect>,
    /// What the job's tasks will have, unless the container sets another value.
    pub job_variables: BTreeMap<String, String>,
    /// Under Slurm, the limit that the job's tasks will get. Only the hook is told of it.
    pub memlock: Option<Rlimit>,
    pub launcher: Launcher,
    /// The step also stands in front of the command, so a start hook has nothing to do.
    pub is_before_command: bool,
    /// The relay writes the findings to the container's stderr, which a start hook does not have.
    pub relay_tells_job: bool,
    /// The container may have another name of its own.
    pub host_name: Option<String>,
    pub source_of_request: Option<String>,
}
