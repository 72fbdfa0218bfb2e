//! One file for each command. They only wire the other modules together.

mod cdi;
mod doctor;
mod enroot;
mod finish;
mod install;
mod labels;
mod list;
mod oci;
mod plan;
mod precreate;
mod prestart;
mod runtime;
mod snapshot;
mod try_out;

use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use crate::cli::{Asking, Command};
use crate::discover::Host;
use crate::logging;
use crate::model::Inventory;
use crate::policy::Policy;
use crate::request::{Request, Scope, Variables};

pub fn run(command: Command, config: Option<&Path>) -> Result<ExitCode> {
    if matches!(
        command,
        Command::Enroot
            | Command::Prestart
            | Command::Finish(_)
            | Command::Precreate
            | Command::Runtime { .. }
    ) {
        logging::also_to_syslog();
    }
    match command {
        Command::Enroot => enroot::run(config),
        Command::Prestart => prestart::run(config),
        Command::Finish(args) => finish::run(&args, config),
        Command::Precreate => precreate::run(config),
        Command::Runtime { args } => runtime::run(&args, config),
        Command::Cdi(args) => cdi::run(args.output.as_deref(), config),
        Command::Try(args) => try_out::run(&args, config),
        Command::List(args) => list::run(&args),
        Command::Plan(args) => plan::run(&args, config),
        Command::Doctor(args) => return doctor::run(&args, config),
        Command::Snapshot { replace_guids } => snapshot::run(replace_guids),
        Command::Labels(args) => labels::run(args.output.as_deref(), config),
        Command::Install {
            place,
            stage,
            refresh,
        } => install::install(&place, stage, refresh, config),
        Command::Uninstall(place) => install::uninstall(&place),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// The policy, for a route that serves containers: from here on its `log_file` gets what is logged.
fn policy_for_hook(config: Option<&Path>) -> Result<Policy> {
    let policy = Policy::load(config)?;
    policy
        .log_file
        .as_deref()
        .inspect(|path| logging::also_to_file(path));
    Ok(policy)
}

/// The request and the policy, or `None` if there is no request. The policy is not read then.
fn request_and_policy(
    variables: &Variables,
    config: Option<&Path>,
) -> Result<Option<(Request, Policy)>> {
    let Some(request) = variables.request().transpose() else {
        return Ok(None);
    };
    // The policy first, so that a bad request reaches its log file.
    let policy = policy_for_hook(config)?;
    Ok(Some((request?, policy)))
}

#[expect(
    clippy::disallowed_methods,
    reason = "only commands that a person runs print in colour"
)]
fn wants_colour() -> bool {
    let is_declined = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    std::io::stdout().is_terminal()
        && !is_declined
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

fn full_inventory(snapshot: Option<&Path>) -> Result<Inventory> {
    snapshot.map_or_else(|| Host::open()?.full_inventory(), crate::snapshot::load)
}

/// The request of a container that has the user's environment, with `selection` in the place of their own.
fn imagined_request(selection: &str, asking: &Asking) -> Result<Option<Request>> {
    let mut variables = crate::input::with_own_environment(Variables::default());
    for scope in [Scope::Mellanox, Scope::AllVendors] {
        let value = if asking.mellanox == (scope == Scope::Mellanox) {
            selection
        } else {
            ""
        };
        variables.set(scope.variable().as_bytes(), value.as_bytes());
    }
    variables.request()
}
