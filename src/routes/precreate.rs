//! `precreate`: podman hands over the config before the runtime sees it. Devices that are written
//! into it last as long as the container does, also across `systemctl daemon-reload`.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result};

use crate::decide::{Access, Edits, FinishCall, FoundNodes, decide, scan_for};
use crate::host::Source;
use crate::logging::Log;
use crate::oci::{self, Config};
use crate::process::{self, OwnCall};
use crate::{limits, output};

pub fn run(policy_path: Option<&Path>, log: &mut Log) -> Result<()> {
    let what = "the OCI config on stdin";
    let original = limits::read(std::io::stdin().lock(), limits::OCI_CONFIG, what)?;
    let edited = edit(&original, what, policy_path, log)?;
    output::print(edited.unwrap_or(original))
}

/// The edited OCI config, or `None` if it is to stay as it is. Errors call it `what`.
pub fn edit(
    original: &[u8],
    what: &str,
    policy_path: Option<&Path>,
    log: &mut Log,
) -> Result<Option<Vec<u8>>> {
    let invalid = format!("{what} is not valid");
    // A bundle can be run again, and what the hook added last time must not count as passed.
    let restored = oci::undo_edits(original);
    let original = restored.as_deref().unwrap_or(original);

    let variables = oci::variables(original).context(invalid.clone())?;
    let Some((request, policy)) = super::request_and_policy(&variables, policy_path, log)? else {
        return Ok(restored);
    };
    let oci_config = Config::parse(original).context(invalid.clone())?;
    let is_root = process::is_real_root();
    let container = oci_config.container(is_root);

    let host = scan_for(&source_for(&oci_config, log)?, &request, &policy)?;
    let access = Access::for_request(&container, &policy, &FoundNodes::default());
    let decision = decide(&host, &request, &policy, &access)?;
    decision.ensure_accepted()?;
    if let Some(warning) = decision.warning() {
        log.warn(&warning);
    }

    let mut edits = Edits::adding(&decision.view, &container.passed);
    if !is_root {
        // A rootless runtime cannot set cgroup rules, and needs none.
        edits.rules.clear();
    }
    edits.announce_given(&decision.given());
    edits.finish = Some(FinishCall::showing_only(
        &OwnCall::new(policy_path)?,
        &decision.view,
        request.scope,
    ));
    oci::apply_edits(original, &edits)
        .context(invalid)
        .map(Some)
}

/// Shows the host's devices as the container's network namespace will.
fn source_for(oci_config: &Config, log: &Log) -> Result<Rc<Source>> {
    let mut source = Source::open()?;
    if let Some(network) = oci_config.network()
        && let Err(error) = source.use_future_network(&network)
    {
        // The host's own view is then the best there is. `finish` drops the devices that the
        // container turns out not to have.
        log.warn(&format!("{error:#}"));
    }
    Ok(Rc::new(source))
}
