//! From a program's arguments to the route or the command that they name.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use nix::sys::signal::Signal;

use crate::check::step;
use crate::cli::{Cli, Command, InContainer};
use crate::policy::LoadedPolicy;
use crate::selection::Groups;
use crate::start::routes::{Call, with_implied_verb};
use crate::{logging, sys};

const WRONG_USAGE: u8 = 2;

/// Runs one of the two programs below, and returns its exit status. A command that it becomes starts
/// as this process did.
pub fn start_up(program: fn(Vec<OsString>) -> ExitCode) -> u8 {
    sys::fill_standard_descriptors();
    sys::survive(Signal::SIGPIPE);
    sys::survive(Signal::SIGXFSZ);
    logging::print_to_stderr();
    let code = program(std::env::args_os().collect());
    // An `ExitCode` does not give its number away.
    (0..=u8::MAX)
        .find(|&number| code == number.into())
        .unwrap_or(1)
}

/// `rdma-hook` itself.
pub fn run(args: Vec<OsString>) -> ExitCode {
    let args = with_implied_verb(args);
    if let Some(call) = Call::recognise(args.get(1..).unwrap_or_default()) {
        return call.run();
    }

    let Cli {
        config: policy_path,
        command,
    } = Cli::from_args(args);
    match command {
        Some(Command::Check(args)) => {
            args.run(&|| LoadedPolicy::of(policy_path.as_deref()).policy.groups)
        }
        Some(Command::Route(route)) => Call { route, policy_path }.run(),
        #[cfg(feature = "admin")]
        Some(Command::Admin(command)) => crate::admin::run(command, policy_path.as_deref()),
        None => {
            let _ = Cli::with_help().write_help(&mut std::io::stderr());
            ExitCode::from(WRONG_USAGE)
        }
    }
}

/// The smaller program that the hook puts into a container. It only judges.
pub fn run_in_container(args: Vec<OsString>) -> ExitCode {
    if let [_, verb, rest @ ..] = &args[..]
        && verb == "step"
    {
        return step::run(rest);
    }
    let InContainer::Check(args) = InContainer::parse_from(args);
    args.run(&Groups::default)
}
