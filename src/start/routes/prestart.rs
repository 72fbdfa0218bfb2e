//! `prestart`: the OCI hook that does everything while the container is being created. The runtime
//! has made the container's mounts and cgroup by then, but has not changed its root.

use anyhow::Result;

use crate::logging::Log;
use crate::policy::{Grant, LoadedPolicy, Policy, Requirements};
use crate::selection::{Scope, Selection};
use crate::start::pipeline::{Start, asking};
use crate::start::request::{Container, Origin, Request};
use crate::variables::Variables;

pub(super) fn start_of(
    no_grant: bool,
    container: Container,
    variables: &Variables,
    mut loaded: LoadedPolicy,
    log: &Log,
) -> Result<Option<Start>> {
    if !no_grant {
        return asking::start_of(container, variables, loaded, log);
    }
    loaded.policy.grant = Grant::Never;
    // The NRI plugin has expected nodes that never came, or its policy has changed since. Without
    // its program, the start hook would fail.
    let needs_program = container.step_caller.is_some() && !container.uses_cdi;
    let for_program = needs_program.then(|| showing_what_is_passed(container.clone()));
    Ok(asking::start_of(container, variables, loaded, log)?.or(for_program))
}

fn showing_what_is_passed(container: Container) -> Start {
    let request = Request {
        selection: match container.passed.has_verbs_node() {
            true => Selection::all(),
            false => Selection::default(),
        },
        scope: Scope::AllVendors,
        origin: Origin::SiteDefault,
        requirements: Requirements::default(),
        variables: Variables::default(),
        gpu_signs: container.gpus.clone(),
    };
    let policy = Policy {
        grant: Grant::Never,
        ..Policy::default()
    };
    Start::for_request(container, policy, request)
}
