//! The command lines of what an administrator runs.

mod commands;
mod install;
mod nri;

pub(crate) use commands::{
    AdminCommand, Asking, CompareArgs, DoctorArgs, PlanArgs, ReportArgs, TopologyArgs, TryArgs,
};
pub(crate) use install::{Engine, InstallArgs, Place, Stage};
pub(crate) use nri::{NRI_DIRECTORY, NRI_POLICY_FILE_NAME, NriArgs};
