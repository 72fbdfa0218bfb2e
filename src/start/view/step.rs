//! The last step of a start, in which the container judges itself: where its files are, and what
//! the hook tells it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::start::check::GpuDirect;
use crate::start::request::Words;

/// In the cover on `/dev/infiniband`: the one place where the hook can make a directory in any
/// container without changing the image or the host.
pub(crate) const STEP_DIRECTORY: &str = "/dev/infiniband/.rdma-hook";
/// Configs and CDI specs store these two command lines.
pub(crate) const STEP_PROGRAM: &str = "/dev/infiniband/.rdma-hook/rdma-hook";
pub(crate) const BEFORE_COMMAND: [&str; 3] = [STEP_PROGRAM, "step", "--"];
pub(crate) const AS_START_HOOK: [&str; 3] = ["rdma-hook", "step", "--start-hook"];

/// The other names in the directory.
pub(crate) const ORDERS_FILE: &str = "orders.json";
pub(crate) const SITE_LOG: &str = "log";
pub(crate) const TERMINATION_LOG: &str = "termination-log";

/// Only the build that wrote them reads them, so their form is no promise.
#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Orders {
    pub words: Words,
    /// The verbs nodes of the devices that the container was given.
    pub nodes: Vec<String>,
    pub gpu_direct: Option<GpuDirect>,
    /// What the job's tasks will have, unless the container sets another value.
    pub job_variables: BTreeMap<String, String>,
    /// Under enroot, the limit that the job's tasks will get. Only the hook is told of it.
    pub memlock: Option<u64>,
    /// The step also stands in front of the command, so a start hook has nothing to do.
    pub is_before_command: bool,
    /// Under enroot, how the site's log names the container. Elsewhere the step does not reach it.
    pub log_names: Option<Vec<(String, String)>>,
    pub source_of_request: Option<String>,
    /// The warning that the job's user has had from the hook.
    pub already_said: String,
}

/// What goes into the directory.
pub(crate) enum StepFiles {
    /// A program that does nothing, for a start hook that the config calls in any case.
    Idle,
    Ready {
        orders: Box<Orders>,
        /// Files of the host to report to, each with its name in the directory.
        reports: Vec<(&'static str, PathBuf)>,
        wraps_rc: bool,
    },
}

/// A dynamic build would need its own libraries in the container, and `src/probe` knows two
/// architectures.
pub(crate) const fn can_run_steps() -> bool {
    cfg!(all(
        target_feature = "crt-static",
        any(target_arch = "x86_64", target_arch = "aarch64")
    ))
}
