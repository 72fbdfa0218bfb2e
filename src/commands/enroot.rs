//! `enroot`: the hook is already in the container's namespaces.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

use crate::apply::{Mounter, Rootfs};
use crate::discover::Host;
use crate::hook::{Inherit, Job, Site};
use crate::input::enroot;
use crate::model::Container;
use crate::policy::Policy;
use crate::request::{GIVEN_DEVICES, Request};

pub fn run(config: Option<&Path>) -> Result<()> {
    let environment = enroot::environment()?;
    let Some((request, policy)) = super::request_and_policy(&environment.variables, config)? else {
        return Ok(());
    };
    let given = serve(
        &enroot::rootfs()?,
        &request,
        &policy,
        enroot::is_superuser(),
    )?;

    let Some((path, is_unterminated)) = environment.file else {
        return Ok(());
    };
    let line = format!(
        "{}{GIVEN_DEVICES}={}\n",
        if is_unterminated { "\n" } else { "" },
        given.join(",")
    );
    (OpenOptions::new().append(true).create(true).open(&path))
        .and_then(|mut file| file.write_all(line.as_bytes()))
        .with_context(|| format!("cannot add {GIVEN_DEVICES} to {}", path.display()))
}

/// Returns the names of the devices given.
pub fn serve(
    rootfs: &Path,
    request: &Request,
    policy: &Policy,
    privileged: bool,
) -> Result<Vec<String>> {
    let site = Site {
        mounter: Mounter::new()?,
        rootfs: Rootfs::open(rootfs)?,
        cgroup: None,
        inherit: Inherit::Passed,
    };
    let container = Container {
        privileged,
        ..Container::default()
    };
    Job {
        host: Host::open()?,
        request,
        policy,
        container,
    }
    .serve(&site, |_| Ok(()))
}
