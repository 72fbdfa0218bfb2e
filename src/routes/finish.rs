//! `finish`: the OCI hook that precreate, the wrapper and a CDI spec put into a config. The config
//! passes the nodes already, so this selects nothing and grants nothing. It checks that the nodes
//! still belong to the devices that they were passed for, lists those in sysfs, and hides the rest.

use std::path::Path;

use anyhow::Result;

use super::oci_hook::Invocation;
use crate::apply::retry_while_host_changes;
use crate::cli;
use crate::decide::{Access, Finish, Origin, StoredPin, Variables, verify};
use crate::host::Host;
use crate::logging::Log;
use crate::oci::Config;
use crate::selection::Scope;

pub fn run(args: &cli::FinishArgs, policy_path: Option<&Path>, log: &mut Log) -> Result<()> {
    let pins = args
        .pins
        .iter()
        .map(|pin| pin.parse())
        .collect::<Result<Vec<StoredPin>>>()?;
    let invocation = Invocation::from_stdin(log)?;
    let variables = invocation.variables()?;
    let policy = super::load_policy(policy_path, log)?;
    let oci_config = invocation.config()?;

    // Precreate and the wrapper say `--only`, and serve a variable. A CDI spec does not.
    let scope = if args.mellanox {
        Scope::Mellanox
    } else {
        Scope::AllVendors
    };
    let (origin, passed) = if args.only {
        let names = pins.iter().map(|pin| pin.node.as_str());
        (
            Origin::Variable(scope.variable()),
            oci_config.passed().only(names),
        )
    } else {
        (Origin::Cdi, oci_config.passed())
    };
    let finish = Finish {
        pins,
        scope,
        origin,
        min_devices: min_devices(origin, &variables, &oci_config)?,
        on_unavailable: policy.on_unavailable,
    };

    let inside = invocation.enter(&oci_config)?;
    retry_while_host_changes(|| {
        let host = Host::scan(inside.source())?;
        let access = Access::for_finish(&passed, inside.nodes_on_arrival(&host, scope)?);
        let decision = verify(&host, &finish, &access)?;
        inside.carry_out(&host, &decision, log)
    })
}

/// Where `prestart` is yet to add the devices of a variable, it counts them together with CDI's.
fn min_devices(origin: Origin, variables: &Variables, config: &Config) -> Result<usize> {
    let min_devices = variables.min_devices()?;
    if origin == Origin::Cdi && variables.has_request() && config.runs_prestart_after_finish() {
        return Ok(0);
    }
    Ok(min_devices)
}
