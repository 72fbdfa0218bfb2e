//! `precreate`: write the devices into the config, where they last.

use std::path::Path;

use anyhow::{Context, Result};

use crate::discover::Host;
use crate::hook::Job;
use crate::input::oci_config::{self, Config};
use crate::render::config_edits::{self, FinishHook};
use crate::{input, limits, output};

pub fn run(config: Option<&Path>) -> Result<()> {
    let what = "the OCI config on stdin";
    let original = limits::read(std::io::stdin().lock(), limits::OCI_CONFIG, what)?;
    output::print(edit(&original, what, config)?.unwrap_or(original))
}

/// The edited config, or `None` if it is to stay as it is.
pub fn edit(original: &[u8], what: &str, policy_path: Option<&Path>) -> Result<Option<Vec<u8>>> {
    let restored = config_edits::undo(original);
    let original = restored.as_deref().unwrap_or(original);
    let invalid = || format!("{what} is not valid");
    let variables = oci_config::variables(original).with_context(invalid)?;
    let Some((request, policy)) = super::request_and_policy(&variables, policy_path)? else {
        return Ok(restored);
    };
    let config = Config::parse(original).with_context(invalid)?;

    let mut host = Host::open()?;
    if let Some(network) = config.network() {
        // The host's view is then the best there is; `finish` drops what the container turns out not to have.
        host.look_into(&network)
            .unwrap_or_else(|error| log::warn!("{error:#}"));
    }
    let is_root = input::is_real_root();
    let job = Job {
        host,
        request: &request,
        policy: &policy,
        container: config.container(is_root),
    };
    let (_, plan) = job.decide()?;
    plan.warning
        .as_ref()
        .inspect(|warning| log::warn!("{warning}"));
    let finish = FinishHook::new(&crate::install::own_path()?, policy_path)?;
    config_edits::apply(
        original,
        &plan,
        request.scope,
        &job.container.passed,
        is_root,
        &finish,
    )
    .with_context(invalid)
    .map(Some)
}
