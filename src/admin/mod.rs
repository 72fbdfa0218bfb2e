//! The commands that an administrator runs, one file or folder for each.

pub(crate) mod cdi;
mod compare;
pub(crate) mod doctor;
mod imagined;
mod init;
pub(crate) mod install;
pub(crate) mod labels;
pub(crate) mod list;
mod machine;
mod nvswitch;
pub(crate) mod plan;
mod replay;
mod similar;
pub(crate) mod snapshot;
mod table;
mod take_snapshot;
pub(crate) mod topology;
pub(crate) mod try_out;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use crate::cli::admin::AdminCommand;

pub(crate) fn run(command: AdminCommand, policy_path: Option<&Path>) -> ExitCode {
    let of_plugin = machine::policy_in_plugins_pod();
    dispatch(command, policy_path.or(of_plugin.as_deref())).unwrap_or_else(|error| {
        log::error!("{error:#}");
        ExitCode::FAILURE
    })
}

fn dispatch(command: AdminCommand, policy_path: Option<&Path>) -> Result<ExitCode> {
    match command {
        AdminCommand::List(args) => list::run(&args)?,
        AdminCommand::Plan(args) => plan::run(&args, policy_path)?,
        AdminCommand::Doctor(args) => return doctor::run(&args, policy_path),
        AdminCommand::Init { snapshot } => init::run(snapshot.as_deref())?,
        AdminCommand::Compare(args) => return compare::run(&args),
        AdminCommand::Try(args) => try_out::run(&args, policy_path)?,
        AdminCommand::Topology(args) => topology::run(&args)?,
        AdminCommand::Snapshot { replace_guids } => take_snapshot::run(replace_guids, policy_path)?,
        AdminCommand::Labels(args) => labels::run(args.output.as_deref(), policy_path)?,
        AdminCommand::Cdi(args) => cdi::run(args.output.as_deref(), policy_path)?,
        AdminCommand::Install(args) => install::install(&args, policy_path)?,
        AdminCommand::Uninstall(place) => install::uninstall(&place)?,
    }
    Ok(ExitCode::SUCCESS)
}
