//! What the plugin adds to one container.

use anyhow::Result;

use super::messages;
use super::messages::{Adjustment, Hook, Hooks, Rlimit};
use super::news::News;
use crate::start::oci::{Config, RLIMIT_MEMLOCK};
use crate::start::policy::Policy;
use crate::start::process;
use crate::start::request::{Container, Limit, Request, Variables};
use crate::start::view::{AS_START_HOOK, STEP_PROGRAM, can_run_steps};

/// `None` leaves the container untouched. `policy` must have `grant` off, as the hook will.
pub(crate) fn adjustment(
    described: messages::Container,
    policy: &Policy,
    hook: &Hook,
    news: &mut News,
) -> Result<Option<Adjustment>> {
    // During an upgrade, the old plugin and the new one are both asked.
    let hooks = &described.hooks.create_runtime;
    if hooks.iter().any(|other| other.path == hook.path) {
        return Ok(None);
    }
    let mut variables = Variables::default();
    for assignment in &described.env {
        variables.assign(assignment);
    }
    let mut rlimits = described.rlimits.iter();
    let preset = rlimits
        .rfind(|it| it.r#type == RLIMIT_MEMLOCK)
        .map(|it| it.soft);
    let container = container_of(described)?;

    // A request with an error gets the hook too, which then refuses the start and says why.
    let has_requirements = match Request::of(&variables, policy, &container) {
        Ok(None) => return Ok(None),
        Ok(Some(request)) => !request.needs.words.is_empty(),
        Err(_) => false,
    };
    let needs_step =
        has_requirements && container.passed.has_verbs_node() && container.step_caller.is_none();
    let wanted = policy.memlock.filter(|_| container.passed.has_verbs_node());
    // The runtime refuses a container for which two plugins set one limit, and NRI does not say
    // who has set the one that is there.
    let memlock = match (wanted, preset) {
        (Some(wanted), None) => raised_memlock(wanted),
        (Some(wanted), Some(preset)) if preset < wanted => {
            news.warn([format!(
                "a container keeps its memlock limit of {} KiB, which is below the policy's; raise \
                 it in the other NRI plugin or the base_runtime_spec that has set it",
                preset / 1024
            )]);
            None
        }
        _ => None,
    };
    Ok(Some(Adjustment {
        hooks: Hooks {
            create_runtime: vec![hook.clone()],
            start_container: Vec::from_iter((needs_step && can_run_steps()).then(last_step)),
        },
        rlimits: Vec::from_iter(memlock),
    }))
}

/// Without an `env`, it has the container's variables.
fn last_step() -> Hook {
    Hook {
        path: STEP_PROGRAM.to_owned(),
        args: AS_START_HOOK.map(str::to_owned).into(),
        env: Vec::new(),
    }
}

fn container_of(mut described: messages::Container) -> Result<Container> {
    described
        .mounts
        .retain(|it| it.destination.starts_with("/dev"));
    let mut container = Config::parse(&serde_json::to_vec(&described)?)?.container(true);
    // NRI shows no capabilities, so the hook has the last word on this. But in Kubernetes, only a
    // privileged container may open every device.
    let mut rules = container.passed.rules.iter();
    container.is_privileged =
        rules.any(|it| it.allow && it.major.is_none() && it.access.contains('w'));
    Ok(container)
}

/// The plugin has no capabilities, but the runtime has them all unless it is rootless.
fn raised_memlock(wanted: u64) -> Option<Rlimit> {
    let Limit { soft, hard } = Limit::for_container(None, wanted, process::is_real_root())?;
    Some(Rlimit {
        r#type: RLIMIT_MEMLOCK.to_owned(),
        soft,
        hard,
    })
}
