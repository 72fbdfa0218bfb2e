//! What the plugin adds to one container.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::messages::{self, Adjustment, EmptyVariable, Hook, Hooks, Rlimit};
use super::news::News;
use crate::check::step::{AS_START_HOOK, STEP_PROGRAM};
use crate::policy::{Policy, UNLIMITED};
use crate::process;
use crate::start::apply::CAN_RUN_STEPS;
use crate::start::oci::{Config, RLIMIT_MEMLOCK};
use crate::start::request::{Container, Origin, Request};
use crate::variables::Variables;

/// `None` leaves the container untouched. `policy` must have `grant` off, as the hook will.
pub(crate) fn adjustment(
    described: &messages::Container,
    policy: &Policy,
    hook: &Hook,
    news: &mut News,
) -> Result<Option<Adjustment>> {
    // During an upgrade, the old plugin and the new one are both asked.
    if has_hook(described, hook) {
        return Ok(None);
    }
    let (container, variables) = as_the_hook_will_see(described)?;
    // A request with an error gets the hook too, which then refuses the start and says why.
    let request = match Request::of(&variables, policy, &container) {
        Ok(None) => return Ok(None),
        other => other.ok().flatten(),
    };
    let has_requirements = request
        .as_ref()
        .is_some_and(|it| it.requirements.has_words());
    let has_device = container.passed.has_verbs_node();
    let needs_step = has_requirements && has_device && container.step_caller.is_none();
    // Any pod can announce nodes that never come, so only the hook raises the limit for those.
    let keeps_a_device = container.passed.has_verbs_node_already()
        && request.is_some_and(|it| !it.selection.is_none() && it.origin != Origin::SiteAllow);
    // The container may have a higher limit that NRI does not show, so a size is left to the hook.
    let lifts_limit = keeps_a_device && policy.memlock == Some(UNLIMITED);
    // containerd drops a plugin's removal of a variable that the container came with.
    let emptied = |name: &str| EmptyVariable {
        name: name.to_owned(),
    };
    Ok(Some(Adjustment {
        env: variables.stale_answers().into_iter().map(emptied).collect(),
        hooks: Hooks {
            create_runtime: vec![hook.clone()],
            start_container: Vec::from_iter((needs_step && CAN_RUN_STEPS).then(last_step)),
        },
        rlimits: Vec::from_iter(
            lifts_limit
                .then(|| no_memlock_limit(described, news))
                .flatten(),
        ),
    }))
}

/// Why a container goes without the hook.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Gap {
    /// It would get the hook if it were created now.
    Missed,
    /// It is privileged, and nothing tells which of the node's devices are its own.
    Privileged,
}

/// `None` for a container that has the hook, or has nothing to do with RDMA.
pub(crate) fn gap_of(described: &messages::Container, policy: &Policy, hook: &Hook) -> Option<Gap> {
    if has_hook(described, hook) {
        return None;
    }
    let (container, variables) = as_the_hook_will_see(described).ok()?;
    if !matches!(Request::of(&variables, policy, &container), Ok(None)) {
        return Some(Gap::Missed);
    }
    let has_every_device = container.is_privileged_pod && container.passed.has_verbs_node_already();
    (has_every_device && policy.default.is_some() && !container.uses_cdi).then_some(Gap::Privileged)
}

fn has_hook(described: &messages::Container, hook: &Hook) -> bool {
    described
        .hooks
        .create_runtime
        .iter()
        .any(|other| other.path == hook.path)
}

/// Without an `env`, it has the container's variables.
fn last_step() -> Hook {
    Hook {
        path: STEP_PROGRAM.to_owned(),
        args: AS_START_HOOK.map(str::to_owned).into(),
        env: Vec::new(),
    }
}

/// NRI leaves out the annotations by which the hook knows a pod.
#[derive(Serialize)]
struct PodsConfig<'a> {
    #[serde(flatten)]
    described: &'a messages::Container,
    annotations: BTreeMap<&'static str, &'static str>,
}

fn as_the_hook_will_see(described: &messages::Container) -> Result<(Container, Variables)> {
    let mut variables = Variables::default();
    for assignment in &described.env {
        variables.assign(assignment);
    }
    let config = PodsConfig {
        described,
        annotations: BTreeMap::from([("io.kubernetes.cri.container-type", "container")]),
    };
    let mut container = Config::parse(&serde_json::to_vec(&config)?)?.container(true);
    container.passed.are_still_to_come = variables.asks_nvidia_for_nodes();
    Ok((container, variables))
}

/// The runtime refuses a container for which two plugins set one limit, and NRI does not say who
/// has set one that is there.
fn no_memlock_limit(described: &messages::Container, news: &mut News) -> Option<Rlimit> {
    if let Some(preset) = described
        .rlimits
        .iter()
        .rfind(|it| it.r#type == RLIMIT_MEMLOCK)
    {
        if preset.soft != UNLIMITED {
            news.warn([format!(
                "a container keeps its memlock limit of {} KiB, which is below the policy's; raise it in \
                 the other NRI plugin or the base_runtime_spec that has set it",
                preset.soft / 1024
            )]);
        }
        return None;
    }
    // The plugin has no capabilities, but the runtime has them all unless it is rootless.
    process::is_real_root().then(|| Rlimit {
        r#type: RLIMIT_MEMLOCK.to_owned(),
        soft: UNLIMITED,
        hard: UNLIMITED,
    })
}
