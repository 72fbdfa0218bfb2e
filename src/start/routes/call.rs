//! The command lines that engines give the hook. Every container's start comes this way, and
//! building clap's tables would take longer than the rest of the hook.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};

#[derive(PartialEq)]
pub(crate) struct Call {
    pub route: Route,
    /// The value of `--config`.
    pub policy_path: Option<PathBuf>,
}

#[derive(Debug, PartialEq, Subcommand)]
pub(crate) enum Route {
    /// The hook for enroot; also under any name that ends in .sh
    Enroot,
    /// The OCI prestart or createRuntime hook; also with no command
    Prestart {
        /// Add no device that the config does not pass, whatever the policy's "grant" says
        #[arg(long)]
        no_grant: bool,
    },
    /// podman's precreate hook, which edits a config
    Precreate,
    /// The wrapper around runc or crun; also under the name rdma-hook-runtime
    #[command(after_help = "Example:\n  rdma-hook runtime run --bundle /srv/bundle job1")]
    #[command(name = "runtime")]
    Wrapper {
        /// The real runtime's arguments. Before them, --real-runtime PROGRAM overrides the policy's
        /// runtime, and --print-real-runtime only prints its path
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// The hook that precreate, runtime and cdi put into a config
    Finish(FinishArgs),
}

#[derive(Args, Debug, PartialEq)]
pub(crate) struct FinishArgs {
    /// Show only the nodes listed, even if the config passes more
    #[arg(long)]
    pub only: bool,
    /// Leave other vendors' devices as the runtime gave them
    #[arg(long)]
    pub mellanox: bool,
    /// Why the container has no device, where the image decides whether that stops it
    #[arg(long, value_name = "TEXT")]
    pub no_device: Option<String>,
    /// That is the fault of the node, and not of the job
    #[arg(long)]
    pub node_at_fault: bool,
    /// Refuse the start if the config passes NODE and that is now another device's
    #[arg(value_name = "NODE=ADDRESS/NAME")]
    pub pins: Vec<String>,
}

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
    let mut finish = FinishArgs {
        only,
        mellanox,
        no_device: None,
        node_at_fault: false,
        pins: Vec::with_capacity(args.len()),
    };
    for arg in args {
        let arg = arg.to_str()?;
        if let Some(cause) = arg.strip_prefix("--no-device=") {
            finish.no_device = Some(cause.to_owned());
        } else if arg == "--node-at-fault" {
            finish.node_at_fault = true;
        } else if arg.starts_with('-') {
            return None;
        } else {
            finish.pins.push(arg.to_owned());
        }
    }
    Some((Route::Finish(finish), config))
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
