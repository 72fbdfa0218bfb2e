//! A view as effects: entering the container, mounting, and opening its device cgroup.

mod cgroup;
mod container_mounts;
mod host_changed;
mod mirror;
mod mounts;
mod rc_script;
mod rootfs;
mod step_directory;
mod target;

pub(crate) use cgroup::OwnScope;
pub(crate) use container_mounts::ContainerMounts;
pub(crate) use host_changed::retry_while_host_changes;
pub(crate) use rc_script::RcScript;
pub(crate) use step_directory::{CAN_RUN_STEPS, StepFiles, step_fits_file_size_limit};
pub(crate) use target::Target;
