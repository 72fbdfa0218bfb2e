//! From the nodes that a config passes to a decision. Nothing is selected here: that happened when
//! the config was written.

use anyhow::{Context, Result};

use super::choose::given_or_skipped;
use super::shortfall::{self, Demand, Wanted};
use super::{Access, Decision, OnUnavailable, Origin, Outcome, Row, StoredPin, View};
use crate::host::Host;
use crate::selection::{Match, Scope};

/// What `finish` is to check and to count.
pub struct Finish {
    pub pins: Vec<StoredPin>,
    pub scope: Scope,
    /// A variable, if precreate or the wrapper wrote the config.
    pub origin: Origin,
    pub min_devices: usize,
    pub on_unavailable: OnUnavailable,
}

/// Fails if the pins no longer fit the host.
pub fn verify<'host>(
    host: &'host Host,
    finish: &Finish,
    access: &Access,
) -> Result<Decision<'host>> {
    let mut rows = Vec::with_capacity(host.devices().len());
    for device in host.devices() {
        let outcome = if !finish.scope.includes(device) {
            Outcome::LeftAlone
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
        min_devices: finish.min_devices,
        on_unavailable: finish.on_unavailable,
        wanted: if access.passed.is_empty() {
            Wanted::Nothing
        } else {
            Wanted::Passed
        },
    };
    let problems = shortfall::problems(host, &rows, &view, &demand);
    let decision = Decision {
        rows,
        view,
        problems,
    };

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
        Origin::Variable(_) => {
            "the host's RDMA devices have changed since the container's config was written; start \
             the container again"
        }
    }
}
