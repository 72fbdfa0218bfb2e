//! `precreate`: podman hands over the config before the runtime sees it. Devices that are written
//! into it last as long as the container does, also across `systemctl daemon-reload`.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result};

use super::asking;
use crate::decide::{
    Access, Container, Edits, FinishCall, FoundNodes, InSight, Limit, Memlock, OMNI_PATH_NODE,
    decide, scan_for,
};
use crate::host::{Network, Source};
use crate::logging::Log;
use crate::oci::{self, Config};
use crate::policy_file::Reading;
use crate::process::{self, OwnCall};
use crate::{limits, output};

pub fn run(policy_path: Option<&Path>, log: &mut Log) -> Result<()> {
    let what = "the OCI config on stdin";
    let original = limits::read(std::io::stdin().lock(), limits::OCI_CONFIG, what)?;
    let reading = asking::read_policy(policy_path, log);
    let edited = edit(&original, what, reading, policy_path, log)?;
    output::print(edited.unwrap_or(original))
}

/// The edited OCI config, or `None` if it is to stay as it is. Errors call it `what`.
pub fn edit(
    original: &[u8],
    what: &str,
    reading: Reading,
    policy_path: Option<&Path>,
    log: &mut Log,
) -> Result<Option<Vec<u8>>> {
    let invalid = format!("{what} is not valid");
    // A bundle can be run again, and what the hook added last time must not count as passed.
    let restored = oci::undo_edits(original);
    let original = restored.as_deref().unwrap_or(original);

    let variables = oci::variables(original).context(invalid.clone())?;
    if asking::is_unconcerned(&variables, &reading, log) {
        return Ok(restored);
    }

    let config = Config::parse(original).context(invalid.clone())?;
    log.names = [variables.slurm_job(), config.pod()].concat();
    if log.container_id.is_none() {
        log.container_id = config.likely_id();
    }
    let is_root = process::is_real_root();
    let container = config.container(is_root);
    let Some((mut request, policy)) =
        asking::request_and_policy(&variables, reading, &container, log)?
    else {
        return Ok(restored);
    };
    if container.uses_cdi {
        request.needs.leave_counting_to_next_run();
    }

    let host = scan_for(&source_for(&config, log)?, &request, &policy)?;
    let access = Access::for_request(&container, &policy, &FoundNodes::default());
    let mut decision = decide(&host, &request, &policy, &access)?;
    let wanted_memlock = policy
        .memlock
        .filter(|_| !decision.given_devices().is_empty());
    let memlock = wanted_memlock.and_then(|wanted| {
        Limit::for_container(config.memlock_limit(), wanted, process::may_raise_limits())
    });
    decision.check_readiness(&request.needs, &in_sight(&config, &container, memlock))?;
    decision.log_rows(log);
    decision.ensure_accepted()?;
    if let Some(warning) = decision.warning() {
        log.warn(&warning);
    }
    decision.log_start(request.origin, Some(&request.selection), log);

    let mut edits = Edits::adding(&decision.view, &container.passed);
    if !is_root {
        // A rootless runtime cannot set cgroup rules, and needs none.
        edits.rules.clear();
    }
    edits.memlock = memlock;
    edits.variables = decision.variables();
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
fn source_for(config: &Config, log: &Log) -> Result<Rc<Source>> {
    let mut source = Source::open()?;
    let Some(network) = config.network() else {
        return Ok(Rc::new(source));
    };
    if config.has_own_sysfs()
        && let Err(error) = source.use_future_network(&network)
    {
        // The host's own view is then the best there is. `finish` drops the devices that the
        // container turns out not to have.
        log.warn(&format!("{error:#}"));
    }
    source.set_network(network);
    Ok(Rc::new(source))
}

/// The container has no mounts and no process yet.
fn in_sight(config: &Config, container: &Container, raised: Option<Limit>) -> InSight<'static> {
    InSight {
        has_network: config.network() != Some(Network::New),
        root: None,
        has_omni_path_node: config.passes_node_like(OMNI_PATH_NODE),
        memlock: match container.memlock {
            Memlock::Bytes(bytes) => Some(raised.map_or(bytes, |limit| limit.soft.max(bytes))),
            Memlock::Inherited | Memlock::Unknown => None,
        },
    }
}
