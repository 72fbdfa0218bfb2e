//! From the nodes that a config passes to a decision. Nothing is selected here: that happened when
//! the config was written.

use anyhow::{Context, Result};

use super::choose::given_or_skipped;
use super::shortfall::{self, Demand, Wanted};
use super::{Access, Decision, Needs, Origin, Outcome, Policy, Row, StoredPin, View};
use crate::host::Host;
use crate::selection::{Match, Scope};

/// What `finish` is to check and to count.
pub struct Finish {
    pub pins: Vec<StoredPin>,
    pub scope: Scope,
    /// `Cdi`, unless precreate or the wrapper wrote the config.
    pub origin: Origin,
    pub needs: Needs,
}

/// Fails if the pins no longer fit the host.
pub fn verify<'host>(
    host: &'host Host,
    finish: &Finish,
    policy: &Policy,
    access: &Access,
) -> Result<Decision<'host>> {
    // Whoever wrote the config has applied `allow` to the devices in scope.
    let allowed = if policy.default.is_some() && finish.scope == Scope::Mellanox {
        Some(policy.allowed(host)?)
    } else {
        None
    };
    let mut rows = Vec::with_capacity(host.devices().len());
    for device in host.devices() {
        let outcome = if !finish.scope.includes(device) {
            let allowed = allowed.as_ref().map(|allowed| allowed.has(device));
            policy.outcome_out_of_scope(device, allowed.unwrap_or(Match::Yes))
        } else if access.can_get(device) {
            given_or_skipped(device, Match::Yes)
        } else if access.keeps_device(device) {
            Outcome::Kept
        } else {
            Outcome::NotPassed
        };
        rows.push(Row::new(device, outcome));
    }

    let view = View::of(host, &rows, access);
    let demand = Demand {
        origin: finish.origin,
        needs: &finish.needs,
        on_unavailable: policy.on_unavailable,
        lacks_gpus: false,
        lacks_plugins_resource: false,
        wanted: if access.passed.is_empty() {
            Wanted::Nothing
        } else {
            Wanted::Passed
        },
    };
    let problems = shortfall::problems(host, &rows, &view, &demand);
    let decision = Decision::new(rows, view, problems);

    // A refusal says more than "stale" does: a VF that went to a pod may have another number too.
    if decision.refusal().is_none() {
        StoredPin::check_all(&finish.pins, host, access.passed)
            .context(staleness(finish.origin))?;
    }
    Ok(decision)
}

fn staleness(origin: Origin) -> &'static str {
    match origin {
        Origin::Cdi => {
            "the CDI spec is stale; regenerate it with `rdma-hook cdi --output \
             /var/run/cdi/rdma-hook.json`"
        }
        Origin::Variable(_) | Origin::SiteDefault => {
            "the host's RDMA devices have changed since the container's config was written; start \
             the container again"
        }
    }
}
