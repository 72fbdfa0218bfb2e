//! `cdi`: writes a spec from which any engine with CDI passes the devices that a container names.
//! The spec's hook, `finish`, runs when such a container starts.

mod offer;
mod spec;

use std::path::Path;

use anyhow::Result;

use crate::host::Host;
use crate::output;
use crate::policy::Policy;
use crate::process::OwnCall;
pub(crate) use offer::Offers;
pub(crate) use spec::{KIND, Spec};

pub(crate) fn run(destination: Option<&Path>, policy_path: Option<&Path>) -> Result<()> {
    let host = Host::this_machine()?;
    let policy = Policy::load(policy_path)?;
    let offers = Offers::of(&host, &policy)?;
    let (spec, left_out) = Spec::of(&offers, &OwnCall::new(policy_path)?);
    for warning in offers.warnings.iter().chain(&left_out) {
        log::warn!("{warning}");
    }
    output::print_or_write(destination, &output::json(&spec)?)
}
