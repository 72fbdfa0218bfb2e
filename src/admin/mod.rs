//! The commands that an administrator runs, one file or folder for each.

pub mod doctor;
pub mod install;
pub mod labels;
pub mod list;
pub mod plan;
mod replay;
pub mod snapshot;
mod table;
pub mod topology;
pub mod try_out;

use std::path::Path;

use anyhow::Result;

use crate::cli::Asking;
use crate::decide::{Container, GpuSigns, Runtime, Variables};
use crate::host::{self, Host};
use crate::process;
use crate::selection::Scope;

/// The host that `--snapshot` names, or else this one, as the job that runs the command finds it.
fn host_in(snapshot: Option<&Path>) -> Result<Host> {
    match snapshot {
        Some(path) => host::snapshot::load(path),
        None => Host::within_this_job(),
    }
}

fn imagined_container(runtime: Runtime, asking: &Asking) -> Container {
    let mut container = Container::new(runtime, asking.privileged);
    if let Some(list) = &asking.gpus {
        container.gpus = GpuSigns::Listed(list.clone());
    }
    container
}

/// The variables that the person has set in their shell.
fn own_variables() -> Variables {
    let mut variables = Variables::default();
    variables.extend(process::environment());
    variables
}

/// The person's variables, with `selection` in the place of their own.
fn imagined_variables(selection: &str, asking: &Asking) -> Variables {
    let (asked, other) = if asking.mellanox {
        (Scope::Mellanox, Scope::AllVendors)
    } else {
        (Scope::AllVendors, Scope::Mellanox)
    };
    let mut variables = own_variables();
    variables.set(asked.variable().as_bytes(), selection.as_bytes());
    variables.set(other.variable().as_bytes(), b"");
    variables
}
