//! `prestart`: the OCI hook that does everything at the container's start.

use std::path::Path;

use anyhow::Result;

use super::oci::Invocation;
use crate::discover::Host;
use crate::hook::{Inherit, Job};
use crate::input::is_real_root;

pub fn run(config: Option<&Path>) -> Result<()> {
    let invocation = Invocation::from_stdin()?;
    let Some((request, policy)) = super::request_and_policy(&invocation.variables, config)? else {
        return Ok(());
    };
    let config = invocation.config()?;
    let job = Job {
        host: Host::open()?,
        request: &request,
        policy: &policy,
        container: config.container(is_real_root()),
    };
    invocation.serve(&config, job, Inherit::Passed, |_| Ok(()))
}
