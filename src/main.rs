//! rdma-hook gives a container exactly the RDMA devices it asked for. `docs/architecture.md` is the map.
//!
//! ```text
//! input (enroot | OCI state and config) ─┐
//! policy ────────────────────────────────┼─> select ─> plan ─> apply (mounts, cgroup)
//! discover (sysfs | snapshot) ───────────┘   (pure)    (pure) └> render (table, JSON, CDI, config edits)
//! ```

mod apply;
mod cli;
mod commands;
mod discover;
mod doctor;
mod hook;
mod input;
mod install;
mod limits;
mod logging;
mod model;
mod output;
mod phrase;
mod plan;
mod policy;
mod render;
mod replay;
mod request;
mod select;
mod snapshot;
mod sys;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use cli::{Cli, Command};

const WRONG_USAGE: u8 = 2;

fn main() -> ExitCode {
    logging::start();
    let Cli { config, command } = parse_arguments(std::env::args_os().collect());
    if command.is_none() && std::io::stdin().is_terminal() {
        let _ = Cli::command().write_help(&mut std::io::stderr());
        return ExitCode::from(WRONG_USAGE);
    }
    commands::run(command.unwrap_or(Command::Prestart), config.as_deref()).unwrap_or_else(|error| {
        log::error!("{error:#}");
        ExitCode::FAILURE
    })
}

fn parse_arguments(mut args: Vec<OsString>) -> Cli {
    let program = args.first().map(Path::new).unwrap_or(Path::new(""));
    if program.extension().is_some_and(|ending| ending == "sh") {
        args.insert(1, "enroot".into());
    } else if program.ends_with("rdma-hook-runtime") {
        args.insert(1, "runtime".into());
    }
    let (config, rest) = leading_config(args.get(1..).unwrap_or_default());
    let command = match rest {
        // Every container start comes this way, and building clap's tables would take longer than the rest.
        [] => None,
        [verb] if verb == "enroot" => Some(Command::Enroot),
        [verb] if verb == "prestart" => Some(Command::Prestart),
        [verb] if verb == "precreate" => Some(Command::Precreate),
        // The real runtime must get its arguments untouched, `--help` and `--` too.
        [verb, rest @ ..] if verb == "runtime" => {
            let (inner_config, args) = leading_config(rest);
            return Cli {
                config: inner_config.or(config),
                command: Some(Command::Runtime {
                    args: args.to_vec(),
                }),
            };
        }
        _ => return Cli::parse_from(args).checked(),
    };
    Cli { config, command }
}

fn leading_config(args: &[OsString]) -> (Option<PathBuf>, &[OsString]) {
    let joined_value =
        |flag: &OsString| flag.to_str()?.strip_prefix("--config=").map(PathBuf::from);
    match args {
        [flag, path, rest @ ..] if flag == "--config" => (Some(path.into()), rest),
        [flag, rest @ ..] if joined_value(flag).is_some() => (joined_value(flag), rest),
        _ => (None, args),
    }
}
