//! `finish`: the OCI hook that precreate, the wrapper and a CDI spec put into a config. The config
//! passes the nodes already, so this selects nothing and grants nothing. It checks that the nodes
//! still belong to the devices that they were passed for, lists those in sysfs, and hides the rest.

use anyhow::Result;

use super::call::FinishArgs;
use crate::check::Culprit;
use crate::policy::{LoadedPolicy, Policy};
use crate::selection::Scope;
use crate::start::decide::EarlierChoice;
use crate::start::pipeline::{Start, Task};
use crate::start::request::{Container, Origin};
use crate::start::view::StoredPin;
use crate::variables::Variables;

pub(super) fn start_of(
    args: &FinishArgs,
    mut container: Container,
    variables: &Variables,
    loaded: LoadedPolicy,
) -> Result<Start> {
    let pins = args.pins.iter().map(|pin| pin.parse());
    let pins = pins.collect::<Result<Vec<StoredPin>>>()?;
    let mut policy = loaded.whole().map_err(Culprit::Node.for_error())?;
    // A container that uses CDI has all that its config passes.
    if args.only && !container.uses_cdi {
        let names = pins.iter().map(|pin| pin.node.as_str());
        container.passed = container.passed.only(names);
    }
    let earlier = earlier_choice(args, variables, &policy).map_err(Culprit::Job.for_error())?;
    if earlier.origin == Origin::SiteAllow {
        policy.memlock = None;
    }
    Ok(Start {
        container,
        policy,
        stored_pins: vec![(earlier.origin, pins)],
        task: Task::Verify(earlier),
    })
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
    } else if let Some(name) = variables.demand()? {
        Origin::Variable(name)
    } else if policy.allow.is_all() {
        // The policy has lost its default since the config was written.
        Origin::SiteDefault
    } else {
        Origin::SiteAllow
    };
    let culprit = if args.node_at_fault {
        Culprit::Node
    } else {
        Culprit::Job
    };
    Ok(EarlierChoice {
        requirements: origin.requirements(variables, policy)?,
        variables: variables.clone(),
        // Had an empty list been wrong, precreate would have refused it, or have said why it is.
        chose_none: args.only && args.pins.is_empty(),
        no_device: args.no_device.as_ref().map(|cause| culprit.because(cause)),
        scope,
        origin,
    })
}
