//! The host, the container and the variables that a command is to suppose.

use std::path::Path;

use anyhow::Result;

use super::{machine, snapshot};
use crate::cli::admin::Asking;
use crate::host::Host;
use crate::selection::Scope;
use crate::start::request::{Container, GpuSigns, Platform};
use crate::variables::Variables;

/// The host that `--snapshot` names, or else this one, as the job that runs the command finds it.
pub(crate) fn host_in(snapshot: Option<&Path>) -> Result<Host> {
    match snapshot {
        Some(path) => Ok(snapshot::load(path)?.host),
        None => machine::as_the_job_finds_it(),
    }
}

pub(crate) fn imagined_container(host: &Host, platform: Platform, asking: &Asking) -> Container {
    let mut container = Container::new(platform, asking.privileged);
    container.imagined_verbs_node = platform == Platform::Enroot && !host.devices().is_empty();
    if let Some(list) = &asking.gpus {
        container.gpus = GpuSigns::Listed(list.clone());
    }
    container
}

/// The person's variables, with `selection` in the place of their own.
pub(crate) fn imagined_variables(selection: &str, asking: &Asking) -> Variables {
    let (asked, other) = if asking.mellanox {
        (Scope::Mellanox, Scope::AllVendors)
    } else {
        (Scope::AllVendors, Scope::Mellanox)
    };
    let mut variables = Variables::of_this_process();
    variables.set(asked.variable().as_bytes(), selection.as_bytes());
    variables.set(other.variable().as_bytes(), b"");
    variables
}
