//! From the program's arguments to the route or the command that they name.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;

use crate::cli::{Cli, Command};
use crate::logging::{self, Log};
use crate::{admin, routes};

const WRONG_USAGE: u8 = 2;

pub fn run(args: Vec<OsString>) -> ExitCode {
    logging::print_to_stderr();
    let Cli { config, command } = Cli::from_args(args);
    if command.is_none() && std::io::stdin().is_terminal() {
        let _ = Cli::command().write_help(&mut std::io::stderr());
        return ExitCode::from(WRONG_USAGE);
    }
    let command = command.unwrap_or(Command::Prestart { no_grant: false });
    let mut log = Log {
        to_syslog: command.is_hook(),
        ..Log::default()
    };
    match dispatch(command, config.as_deref(), &mut log) {
        Ok(status) => status,
        Err(error) => {
            log.error(&error);
            ExitCode::FAILURE
        }
    }
}

fn dispatch(command: Command, policy_path: Option<&Path>, log: &mut Log) -> Result<ExitCode> {
    match command {
        Command::Enroot => routes::enroot::run(policy_path, log)?,
        Command::Prestart { no_grant } => routes::prestart::run(no_grant, policy_path, log)?,
        Command::Precreate => routes::precreate::run(policy_path, log)?,
        Command::Finish(args) => routes::finish::run(&args, policy_path, log)?,
        Command::Runtime { args } => routes::wrapper::run(&args, policy_path, log)?,
        Command::Cdi(args) => routes::cdi::run(args.output.as_deref(), policy_path)?,

        Command::List(args) => admin::list::run(&args)?,
        Command::Plan(args) => admin::plan::run(&args, policy_path)?,
        Command::Doctor(args) => return admin::doctor::run(&args, policy_path),
        Command::Try(args) => admin::try_out::run(&args, policy_path)?,
        Command::Topology(args) => admin::topology::run(&args)?,
        Command::Snapshot { replace_guids } => admin::snapshot::run(replace_guids)?,
        Command::Labels(args) => admin::labels::run(args.output.as_deref(), policy_path)?,
        Command::Install(args) => admin::install::install(&args, policy_path)?,
        Command::Uninstall(place) => admin::install::uninstall(&place)?,
    }
    Ok(ExitCode::SUCCESS)
}
