//! One call of the hook by a container engine: which route it names, and running that.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use super::check::CheckArgs;
use super::finish::FinishArgs;
use super::{check, enroot, finish, precreate, prestart, step, wrapper};
use crate::logging::Log;
use crate::process;

pub(crate) struct Call {
    pub route: Route,
    /// The value of `--config`.
    pub policy_path: Option<PathBuf>,
}

#[derive(Debug, PartialEq, Subcommand)]
pub(crate) enum Route {
    /// Judge whether RDMA works here: for this user, with these variables, limits and libraries
    #[command(after_help = "\
Examples:
  rdma-hook check
  srun rdma-hook check ready,traffic
  apptainer exec image.sif rdma-hook check -- python train.py")]
    Check(CheckArgs),
    /// Hook for enroot
    Enroot,
    /// OCI prestart or createRuntime hook: state on stdin
    Prestart {
        /// Add no device that the config does not pass, whatever the policy's "grant" says
        #[arg(long)]
        no_grant: bool,
    },
    /// podman's precreate hook: config on stdin, edited config on stdout
    Precreate,
    /// Wrap runc or crun, for Docker and containerd
    #[command(after_help = "Example:\n  rdma-hook runtime run --bundle /srv/bundle job1")]
    #[command(name = "runtime")]
    Wrapper {
        /// The real runtime's arguments. Before them, --real-runtime PROGRAM overrides the policy's
        /// runtime, and --print-real-runtime only prints its path
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// OCI hook that precreate, runtime and cdi put into a config: shows the nodes that the config
    /// passes
    Finish(FinishArgs),
    /// The last step of a start, which the hook puts into a container that has requirements
    #[command(hide = true)]
    Step {
        /// Run as an OCI startContainer hook
        #[arg(long)]
        start_hook: bool,
        #[arg(last = true)]
        command: Vec<OsString>,
    },
}

impl Call {
    pub(crate) fn run(self) -> ExitCode {
        let mut log = Log {
            // Nobody may be reading a hook's stderr.
            to_syslog: !matches!(self.route, Route::Check(_) | Route::Step { .. }),
            ..Log::default()
        };
        self.dispatch(&mut log).unwrap_or_else(|error| {
            log.error(&error);
            ExitCode::FAILURE
        })
    }

    fn dispatch(&self, log: &mut Log) -> Result<ExitCode> {
        let policy_path = self.policy_path.as_deref();
        match &self.route {
            Route::Check(args) => return check::run(args),
            Route::Enroot => enroot::run(policy_path, log)?,
            Route::Prestart { no_grant } => prestart::run(*no_grant, policy_path, log)?,
            Route::Precreate => precreate::run(policy_path, log)?,
            Route::Wrapper { args } => wrapper::run(args, policy_path, log)?,
            Route::Finish(args) => finish::run(args, policy_path, log)?,
            Route::Step {
                start_hook,
                command,
            } => {
                step::run(*start_hook, log)?;
                return Ok(process::become_command(command));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
