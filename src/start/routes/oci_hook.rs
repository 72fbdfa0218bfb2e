//! `prestart` and `finish` as a runtime calls them. A config can have several such calls, as when a
//! container asks through CDI and with a variable. Each finds out the same: which one of them acts
//! for all. The others do nothing.

use std::ffi::OsString;

use anyhow::Result;
use log::Level;

use super::call::{Call, Route};
use super::invocation::Invocation;
use super::{finish, prestart};
use crate::host::Source;
use crate::logging::Log;
use crate::policy::LoadedPolicy;
use crate::process;
use crate::start::oci::Config;
use crate::start::pipeline::{Start, Task, asking};
use crate::start::request::Container;
use crate::variables::Variables;

pub(crate) fn run(own: &Call, log: &mut Log) -> Result<()> {
    let loaded = asking::read_policy(own.policy_path.as_deref(), log);
    let invocation = Invocation::from_stdin(log)?;
    let variables = invocation.variables()?;
    // Every container gets this call. The others are only added where there is something to do.
    let is_for_all = own.route == Route::Prestart { no_grant: false };
    if is_for_all && asking::is_unconcerned(&variables, &loaded, log) {
        return Ok(());
    }

    let config = invocation.config()?;
    log.add_names([variables.slurm_job(), config.pod()].concat());
    let Some(mut start) = start_of(own, invocation.container(&config), &variables, loaded, log)?
    else {
        return Ok(());
    };
    let (before, after) = other_calls(own, &config);
    let work_of = |call: &Call| {
        // That call reports its own errors and warnings.
        let silent = Log {
            level: Level::Error,
            ..Log::default()
        };
        let loaded = LoadedPolicy::of(call.policy_path.as_deref());
        start_of(
            call,
            invocation.container(&config),
            &variables,
            loaded,
            &silent,
        )
        .ok()?
    };
    if after.iter().any(|call| work_of(call).is_some()) {
        return Ok(());
    }
    for other in before.iter().filter_map(work_of) {
        start.take_over(other);
    }

    let (source, grants) = match start.task {
        // A rootless runtime cannot have set a device filter, and its hook cannot change one.
        Task::Choose(_) => (
            start.container.source_under_oci(&variables)?,
            process::is_real_root() && start.container.may_be_granted(&start.policy),
        ),
        Task::Verify(_) => (Source::open()?, false),
    };
    start.serve_with_mounts(&invocation.enter(&config, source, grants)?, log)?;
    Ok(())
}

fn start_of(
    call: &Call,
    container: Container,
    variables: &Variables,
    loaded: LoadedPolicy,
    log: &Log,
) -> Result<Option<Start>> {
    match &call.route {
        Route::Prestart { no_grant } => {
            prestart::start_of(*no_grant, container, variables, loaded, log)
        }
        Route::Finish(args) => finish::start_of(args, container, variables, loaded).map(Some),
        Route::Enroot | Route::Precreate | Route::Wrapper { .. } => Ok(None),
    }
}

/// Those that rank before `own`, and those after it. The last with something to do is the one that
/// acts. `prestart` ranks after `finish`, because only it can select and grant.
fn other_calls(own: &Call, config: &Config) -> (Vec<Call>, Vec<Call>) {
    let recognise =
        |args: &[String]| Call::recognise(&Vec::from_iter(args.iter().map(OsString::from)));
    let mut calls = Vec::from_iter(config.hooks.own_calls().filter_map(recognise));
    calls.sort_by_key(|call| matches!(call.route, Route::Prestart { .. }));
    let own_place = calls.iter().rposition(|call| call == own);
    let after = calls.split_off(own_place.map_or(calls.len(), |place| place + 1));
    calls.retain(|call| call != own);
    (calls, after)
}
