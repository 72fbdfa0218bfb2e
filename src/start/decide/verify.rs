//! From the nodes that a config passes to what becomes of each device. Nothing is selected here:
//! that happened when the config was written.

use std::collections::BTreeMap;

use anyhow::Result;

use super::access::Access;
use super::allotment::Allotment;
use super::row::{Outcome, Row};
use super::shortfall::Tally;
use crate::start::host::Host;
use crate::start::policy::Policy;
use crate::start::request::{Needs, Origin};
use crate::start::selection::{Match, Scope};

/// What was decided when a config was written, as far as `finish` can tell.
pub(crate) struct EarlierChoice {
    pub scope: Scope,
    /// `Cdi`, unless precreate or the wrapper wrote the config.
    pub origin: Origin,
    pub needs: Needs,
    pub chose_none: bool,
    /// Why there was no device to choose, if that fails the word `device`.
    pub no_device: Option<String>,
}

pub(crate) fn verify<'host>(
    host: &'host Host,
    earlier: &EarlierChoice,
    policy: &Policy,
    access: &Access,
) -> Result<Allotment<'host>> {
    // Whoever wrote the config has applied `allow` to the devices in scope.
    let allowed = if policy.default.is_some() && earlier.scope == Scope::Mellanox {
        Some(policy.allowed(host)?)
    } else {
        None
    };
    let mut rows = Vec::with_capacity(host.devices().len());
    for device in host.devices() {
        let outcome = if !earlier.scope.includes(device) {
            let allowed = allowed.as_ref().map(|allowed| allowed.has(device));
            Outcome::out_of_scope(device, allowed.unwrap_or(Match::Yes), policy)
        } else if access.can_get(device) {
            Outcome::given_or_skipped(device, Match::Yes)
        } else if access.keeps_device(device) {
            Outcome::Kept
        } else {
            Outcome::NotPassed
        };
        rows.push(Row::new(device, outcome));
    }

    let tally = Tally {
        host,
        rows: &rows,
        request: None,
        origin: earlier.origin,
        needs: &earlier.needs,
        policy,
        access,
        lacks_gpus: false,
        dead_cards: &[],
    };
    let (problems, no_device) = (tally.problems(), tally.unmet_device(earlier.chose_none));
    Ok(Allotment {
        rows,
        problems,
        no_device: no_device.or(earlier.no_device.clone()),
        near: BTreeMap::new(),
    })
}
