//! From the nodes that a config passes to what becomes of each device. Nothing is selected here:
//! that happened when the config was written.

use std::collections::BTreeMap;

use anyhow::Result;

use super::access::Access;
use super::row::{Outcome, Row};
use super::selected::Selected;
use super::shortfall::Shortfall;
use crate::check::Failure;
use crate::host::Host;
use crate::policy::{Policy, Requirements};
use crate::selection::{Match, Scope};
use crate::start::request::Origin;
use crate::variables::Variables;

/// What was decided when a config was written, as far as `finish` can tell.
pub(crate) struct EarlierChoice {
    pub scope: Scope,
    /// `Cdi`, unless precreate or the wrapper wrote the config.
    pub origin: Origin,
    pub requirements: Requirements,
    pub variables: Variables,
    pub chose_none: bool,
    /// Why there was no device to choose, if that fails the word `device`.
    pub no_device: Option<Failure>,
}

pub(crate) fn verify<'host>(
    host: &'host Host,
    earlier: &EarlierChoice,
    policy: &Policy,
    access: &Access,
) -> Result<Selected<'host>> {
    // Whoever wrote the config has applied `allow` to the devices in scope.
    let allowed = if earlier.scope == Scope::Mellanox {
        Some(policy.allowed(host)?)
    } else {
        None
    };
    let mut rows = Vec::with_capacity(host.devices().len());
    for device in host.devices() {
        let outcome = if !earlier.scope.includes(device) {
            let allowed = allowed.as_ref().map(|allowed| allowed.has(device));
            Outcome::out_of_scope(device, allowed.unwrap_or(Match::Yes))
        } else if access.can_get(device) {
            Outcome::given_or_skipped(device, Match::Yes)
        } else {
            Outcome::NotPassed
        };
        rows.push(Row::new(device, outcome));
    }

    let shortfall = Shortfall {
        host,
        rows: &rows,
        request: None,
        origin: earlier.origin,
        requirements: &earlier.requirements,
        policy,
        access,
        lacks_gpus: false,
        dead_cards: &[],
    };
    let (problems, no_device) = (
        shortfall.problems(),
        shortfall.unmet_device(earlier.chose_none),
    );
    Ok(Selected {
        rows,
        problems,
        no_device: no_device.or(earlier.no_device.clone()),
        near: BTreeMap::new(),
    })
}
