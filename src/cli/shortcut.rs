//! The command lines that a runtime gives its hooks. Every container's start comes this way, and
//! building clap's tables would take longer than the rest of the hook.

use std::ffi::OsString;
use std::path::PathBuf;

use super::{Cli, Command, FinishArgs};

/// `None` leaves the arguments, without the program's name, to clap.
pub fn parse(args: &[OsString]) -> Option<Cli> {
    let (config, rest) = leading_config(args);
    let command = match rest {
        [] => None,
        [verb] if verb == "enroot" => Some(Command::Enroot),
        [verb] if verb == "prestart" => Some(Command::Prestart { no_grant: false }),
        [verb, flag] if verb == "prestart" && flag == "--no-grant" => {
            Some(Command::Prestart { no_grant: true })
        }
        [verb] if verb == "precreate" => Some(Command::Precreate),
        [verb, rest @ ..] if verb == "finish" && config.is_none() => return finish(rest),
        // The real runtime must get its arguments untouched, `--help` and `--` too.
        [verb, rest @ ..] if verb == "runtime" => {
            let (inner_config, args) = leading_config(rest);
            return Some(Cli {
                config: inner_config.or(config),
                command: Some(Command::Runtime {
                    args: args.to_vec(),
                }),
            });
        }
        _ => return None,
    };
    Some(Cli { config, command })
}

/// Takes the arguments in the order in which configs and CDI specs store them.
fn finish(args: &[OsString]) -> Option<Cli> {
    let (only, args) = leading_flag("--only", args);
    let (mellanox, args) = leading_flag("--mellanox", args);
    let (config, args) = leading_config(args);
    let mut pins = Vec::with_capacity(args.len());
    for arg in args {
        let pin = arg.to_str().filter(|arg| !arg.starts_with('-'))?;
        pins.push(pin.to_owned());
    }
    Some(Cli {
        config,
        command: Some(Command::Finish(FinishArgs {
            only,
            mellanox,
            pins,
        })),
    })
}

fn leading_flag<'a>(flag: &str, args: &'a [OsString]) -> (bool, &'a [OsString]) {
    match args {
        [first, rest @ ..] if first == flag => (true, rest),
        _ => (false, args),
    }
}

fn leading_config(args: &[OsString]) -> (Option<PathBuf>, &[OsString]) {
    if let [flag, path, rest @ ..] = args
        && flag == "--config"
    {
        return (Some(path.into()), rest);
    }
    if let [flag, rest @ ..] = args
        && let Some(path) = flag
            .to_str()
            .and_then(|flag| flag.strip_prefix("--config="))
    {
        return (Some(path.into()), rest);
    }
    (None, args)
}
