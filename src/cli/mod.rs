//! The command line, from which the man pages and shell completions are generated too.

#[cfg(feature = "admin")]
pub(crate) mod admin;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::check::CheckArgs;
use crate::start::routes::Route;

#[derive(Parser)]
#[command(
    name = "rdma-hook",
    version,
    about = "Give a container exactly the RDMA devices it asked for",
    after_help = "\
A container asks with RDMA_VISIBLE_DEVICES or MELLANOX_VISIBLE_DEVICES.
With no command and a state on stdin this is `prestart`.
Under a name that ends in .sh it is `enroot`.

Examples:
  rdma-hook try 0,2
  rdma-hook list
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
    #[cfg(feature = "admin")]
    #[command(flatten)]
    Admin(admin::AdminCommand),
    Check(CheckArgs),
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
    /// Exits, as clap does, on wrong usage and after printing help.
    pub(crate) fn from_args(args: Vec<OsString>) -> Self {
        let cli = Self::parse_from(args);
        #[cfg(feature = "admin")]
        if let Some(Command::Admin(command)) = &cli.command
            && let Some(conflict) = command.conflict(cli.config.is_some())
        {
            let mut usage = <Self as clap::CommandFactory>::command();
            usage
                .error(clap::error::ErrorKind::ArgumentConflict, conflict)
                .exit();
        }
        cli
    }
}
