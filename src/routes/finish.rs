//! `finish`: the OCI hook that precreate, the wrapper and a CDI spec put into a config. The config
//! passes the nodes already, so this selects nothing and grants nothing. It checks that the nodes
//! still belong to the devices that they were passed for, lists those in sysfs, and hides the rest.

use std::path::Path;

use anyhow::Result;

use super::asking;
use super::oci_hook::Invocation;
use crate::apply::retry_while_host_changes;
use crate::cli::FinishArgs;
use crate::decide::{Access, Finish, Needs, Origin, Policy, REQUIRE, StoredPin, Variables, verify};
use crate::host::Host;
use crate::logging::Log;
use crate::process;
use crate::selection::Scope;

pub fn run(args: &FinishArgs, policy_path: Option<&Path>, log: &mut Log) -> Result<()> {
    let reading = asking::read_policy(policy_path, log);
    let pins = args.pins.iter().map(|pin| pin.parse());
    let pins = pins.collect::<Result<Vec<StoredPin>>>()?;
    let invocation = Invocation::from_stdin(log)?;
    let variables = invocation.variables()?;
    let config = invocation.config()?;
    log.names = [variables.slurm_job(), config.pod()].concat();
    let policy = reading.whole()?;

    let mut container = config.container(process::is_real_root());
    if args.only {
        let names = pins.iter().map(|pin| pin.node.as_str());
        container.passed = container.passed.only(names);
    }
    let mut finish = what_to_check(args, pins, &variables, &policy)?;
    if !args.only && variables.has_selection() && config.runs_prestart_after_finish() {
        finish.needs.leave_counting_to_next_run();
    }

    let inside = invocation.enter(&config)?;
    retry_while_host_changes(|| {
        let host = Host::scan(inside.source())?;
        let found = inside.nodes_on_arrival(&host, finish.scope)?;
        let access = Access::for_finish(&container.passed, found);
        let mut decision = verify(&host, &finish, &policy, &access)?;
        inside.check_readiness(&mut decision, &finish.needs, &container)?;
        inside.carry_out(&host, &decision, log)?;
        // Precreate and the wrapper have logged their start already.
        if !args.only {
            decision.log_start(finish.origin, None, log);
        }
        Ok(())
    })
}

fn what_to_check(
    args: &FinishArgs,
    pins: Vec<StoredPin>,
    variables: &Variables,
    policy: &Policy,
) -> Result<Finish> {
    let scope = if args.mellanox {
        Scope::Mellanox
    } else {
        Scope::AllVendors
    };
    // Precreate and the wrapper say `--only`. A CDI spec does not.
    let origin = if !args.only {
        Origin::Cdi
    } else if variables.has_selection() {
        Origin::Variable(scope.variable())
    } else if policy.default.is_some() {
        Origin::SiteDefault
    } else {
        Origin::Variable(REQUIRE)
    };
    // Had an empty list been wrong, precreate would have refused it.
    let asks_for_none = args.only && pins.is_empty();
    Ok(Finish {
        needs: Needs::of(variables, policy, origin, asks_for_none)?,
        pins,
        scope,
        origin,
    })
}
