//! `finish`: the OCI hook that precreate, the wrapper and a CDI spec put into a config. The config
//! passes the nodes already, so this selects nothing and grants nothing. It checks that the nodes
//! still belong to the devices that they were passed for, lists those in sysfs, and hides the rest.

use std::path::Path;

use anyhow::Result;
use clap::Args;

use super::oci_hook::Invocation;
use crate::host::Source;
use crate::logging::Log;
use crate::policy::Policy;
use crate::selection::Scope;
use crate::start::decide::EarlierChoice;
use crate::start::pipeline::{Start, Task, asking};
use crate::start::request::{Needs, Origin, REQUIRE, Variables};
use crate::start::view::StoredPin;

#[derive(Args, Debug, PartialEq)]
pub(crate) struct FinishArgs {
    /// Show only the nodes listed, even if the config passes more
    #[arg(long)]
    pub only: bool,
    /// Leave other vendors' devices as the runtime gave them
    #[arg(long)]
    pub mellanox: bool,
    /// Why the container has no device, for a policy that stops only containers with a libibverbs
    #[arg(long, value_name = "TEXT")]
    pub no_device: Option<String>,
    /// Refuse the start if the config passes NODE and that is now another device's
    #[arg(value_name = "NODE=ADDRESS/NAME")]
    pub pins: Vec<String>,
}

pub(crate) fn run(args: &FinishArgs, policy_path: Option<&Path>, log: &mut Log) -> Result<()> {
    let loaded = asking::read_policy(policy_path, log);
    let pins = args.pins.iter().map(|pin| pin.parse());
    let pins = pins.collect::<Result<Vec<StoredPin>>>()?;
    let invocation = Invocation::from_stdin(log)?;
    let variables = invocation.variables()?;
    let config = invocation.config()?;
    log.add_names([variables.slurm_job(), config.pod()].concat());
    let policy = loaded.whole()?;

    let mut container = invocation.container(&config);
    if args.only {
        let names = pins.iter().map(|pin| pin.node.as_str());
        container.passed = container.passed.only(names);
    }
    let mut task = Task::Verify(earlier_choice(args, &variables, &policy)?, pins);
    if !args.only && variables.has_selection() && config.runs_prestart_after_finish() {
        task.leave_counting_to_next_run();
    }

    let start = Start {
        container,
        policy,
        task,
    };
    start.serve_inside(&invocation.enter(&config, Source::open()?)?, log)?;
    Ok(())
}

fn earlier_choice(
    args: &FinishArgs,
    variables: &Variables,
    policy: &Policy,
) -> Result<EarlierChoice> {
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
    Ok(EarlierChoice {
        needs: Needs::of(variables, policy)?,
        // Had an empty list been wrong, precreate would have refused it, or have said why it is.
        chose_none: args.only && args.pins.is_empty(),
        no_device: args.no_device.clone(),
        scope,
        origin,
    })
}
