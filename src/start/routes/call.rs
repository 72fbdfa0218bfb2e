//! One call of the hook by a container engine: which route it names, and running that.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Subcommand;

use super::finish::FinishArgs;
use super::{enroot, finish, precreate, prestart, wrapper};
use crate::start::logging::Log;

pub(crate) struct Call {
    pub route: Route,
    /// The value of `--config`.
    pub policy_path: Option<PathBuf>,
}

#[derive(Debug, PartialEq, Subcommand)]
pub(crate) enum Route {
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
}

impl Call {
    pub(crate) fn run(self) -> ExitCode {
        // Nobody may be reading a hook's stderr.
        let mut log = Log {
            to_syslog: true,
            ..Log::default()
        };
        let policy_path = self.policy_path.as_deref();
        let result = match &self.route {
            Route::Enroot => enroot::run(policy_path, &mut log),
            Route::Prestart { no_grant } => prestart::run(*no_grant, policy_path, &mut log),
            Route::Precreate => precreate::run(policy_path, &mut log),
            Route::Wrapper { args } => wrapper::run(args, policy_path, &mut log),
            Route::Finish(args) => finish::run(args, policy_path, &mut log),
        };
        match result {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                log.error(&error);
                ExitCode::FAILURE
            }
        }
    }
}
