//! The command lines that engines give the hook. Every container's start comes this way, and
//! building clap's tables would take longer than the rest of the hook.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use super::call::{Call, Route};
use super::finish::FinishArgs;

/// enroot and the engines' runtime settings can name a program, but give it no arguments. So the
/// program's name stands for the verb, which this puts in.
pub(crate) fn with_implied_verb(mut args: Vec<OsString>) -> Vec<OsString> {
    let program = Path::new(args.first().map(OsString::as_os_str).unwrap_or_default());
    if program.extension().is_some_and(|ending| ending == "sh") {
        args.insert(1, "enroot".into());
    } else if program.ends_with("rdma-hook-runtime") {
        args.insert(1, "runtime".into());
    }
    args
}

impl Call {
    /// `args` come without the program's name. `None` leaves them to clap.
    pub(crate) fn recognise(args: &[OsString]) -> Option<Self> {
        let (before_verb, args) = leading_config(args);
        let Some((verb, args)) = args.split_first() else {
            return Self::without_verb(before_verb);
        };
        let (route, after_verb) = match verb.to_str()? {
            "enroot" => (Route::Enroot, only_config(args)?),
            "precreate" => (Route::Precreate, only_config(args)?),
            "prestart" => {
                let (no_grant, args) = leading_flag("--no-grant", args);
                (Route::Prestart { no_grant }, only_config(args)?)
            }
            "finish" => finish(args)?,
            "step" => {
                let (start_hook, args) = leading_flag("--start-hook", args);
                let (has_command, command) = leading_flag("--", args);
                let command = (has_command || command.is_empty()).then(|| command.to_vec())?;
                (
                    Route::Step {
                        start_hook,
                        command,
                    },
                    None,
                )
            }
            // The real runtime must get its arguments untouched, `--help` and `--` too.
            "runtime" => {
                let (config, args) = leading_config(args);
                let args = args.to_vec();
                (Route::Wrapper { args }, config)
            }
            _ => return None,
        };
        Some(Self {
            route,
            policy_path: after_verb.or(before_verb),
        })
    }

    /// A runtime sends a state on stdin. A person at a terminal wants help.
    fn without_verb(policy_path: Option<PathBuf>) -> Option<Self> {
        (!std::io::stdin().is_terminal()).then_some(Self {
            route: Route::Prestart { no_grant: false },
            policy_path,
        })
    }
}

/// Takes the arguments in the order in which configs and CDI specs store them.
fn finish(args: &[OsString]) -> Option<(Route, Option<PathBuf>)> {
    let (only, args) = leading_flag("--only", args);
    let (mellanox, args) = leading_flag("--mellanox", args);
    let (config, args) = leading_config(args);
    let mut pins = Vec::with_capacity(args.len());
    for arg in args {
        let pin = arg.to_str().filter(|arg| !arg.starts_with('-'))?;
        pins.push(pin.to_owned());
    }
    let args = FinishArgs {
        only,
        mellanox,
        no_device: None,
        pins,
    };
    Some((Route::Finish(args), config))
}

/// `None` if there is anything but `--config` among the arguments.
fn only_config(args: &[OsString]) -> Option<Option<PathBuf>> {
    let (config, rest) = leading_config(args);
    rest.is_empty().then_some(config)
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
