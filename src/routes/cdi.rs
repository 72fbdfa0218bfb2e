//! `cdi`: writes a spec from which any engine with CDI passes the devices that a container names.
//! The spec's one hook is `finish`, which runs when such a container starts.

use std::path::Path;

use anyhow::Result;

use crate::decide::Offers;
use crate::host::Host;
use crate::oci::cdi::Spec;
use crate::process::OwnCall;
use crate::{output, policy_file};

pub fn run(destination: Option<&Path>, policy_path: Option<&Path>) -> Result<()> {
    let host = Host::this_machine()?;
    let policy = policy_file::load(policy_path)?;
    let offers = Offers::of(&host, &policy)?;
    let (spec, left_out) = Spec::of(&offers, &OwnCall::new(policy_path)?);
    for warning in offers.warnings.iter().chain(&left_out) {
        log::warn!("{warning}");
    }
    output::print_or_write(destination, &output::json(&spec)?)
}
