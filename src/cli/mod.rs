//! The command line, from which the man pages and shell completions are generated too.

#[cfg(feature = "admin")]
pub(crate) mod admin;
pub(crate) mod help;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::check::CheckArgs;
use crate::start::routes::Route;

#[derive(Parser)]
#[command(
    name = "rdma-hook",
    version,
    about = "Give a container exactly the RDMA devices it asked for, and stop a job whose RDMA would not work",
    after_help = "\
A container asks with RDMA_VISIBLE_DEVICES or MELLANOX_VISIBLE_DEVICES.
`rdma-hook help COMMAND` has each command's flags, with examples.

Examples:
  srun rdma-hook check --peers -- python train.py
  rdma-hook try 0,2
  rdma-hook install enroot"
)]
pub struct Cli {
    /// Read the policy from FILE instead of /etc/rdma-hook/config.toml
    #[arg(long, global = true, value_name = "FILE", display_order = 100)]
    pub(crate) config: Option<PathBuf>,
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    Check(CheckArgs),
    #[cfg(feature = "admin")]
    #[command(flatten)]
    Admin(admin::AdminCommand),
    #[command(flatten)]
    Route(Route),
}

/// The part of rdma-hook that is put into containers
#[derive(Parser)]
#[command(name = "rdma-hook", version)]
pub(crate) enum InContainer {
    Check(CheckArgs),
}

impl Cli {
    pub(crate) fn with_help() -> clap::Command {
        help::with_grouped_commands(Self::command())
    }

    /// Exits, as clap does, on wrong usage and after printing help.
    pub(crate) fn from_args(args: Vec<OsString>) -> Self {
        let matches = Self::with_help().get_matches_from(args);
        let cli = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        #[cfg(feature = "admin")]
        if let Some(Command::Admin(command)) = &cli.command
            && let Some(conflict) = command.conflict(cli.config.is_some())
        {
            let mut usage = Self::command();
            usage
                .error(clap::error::ErrorKind::ArgumentConflict, conflict)
                .exit();
        }
        cli
    }
}
