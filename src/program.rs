//! From the program's arguments to the route or the command that they name.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::CommandFactory;

use crate::cli::{Cli, Command};
use crate::logging;
use crate::start::routes::{Call, with_implied_verb};

const WRONG_USAGE: u8 = 2;

pub fn run(args: Vec<OsString>) -> ExitCode {
    logging::print_to_stderr();
    let args = with_implied_verb(args);
    if let Some(call) = Call::recognise(args.get(1..).unwrap_or_default()) {
        return call.run();
    }

    let Cli {
        config: policy_path,
        command,
    } = Cli::from_args(args);
    match command {
        Some(Command::Route(route)) => Call { route, policy_path }.run(),
        #[cfg(feature = "admin")]
        Some(Command::Admin(command)) => crate::admin::run(command, policy_path.as_deref()),
        None => {
            let _ = Cli::command().write_help(&mut std::io::stderr());
            ExitCode::from(WRONG_USAGE)
        }
    }
}
