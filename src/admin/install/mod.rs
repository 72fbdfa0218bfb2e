//! `install` and `uninstall`: putting the hook where an engine looks for it.

pub(crate) mod containers_conf;
pub(crate) mod daemon;
mod drop_in;
mod engine;
pub(crate) mod enroot;
mod files;
pub(crate) mod podman;
mod podman_runtimes;
mod slot;
mod toml_values;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::cli::admin::{Engine, InstallArgs, Place, Stage};
use crate::output;
use crate::policy::Policy;
use crate::process::OwnCall;
use crate::start::request::SiteRequest;
pub(crate) use daemon::Daemon;
use daemon::Installer;
pub(crate) use files::{contains, content_of, files_in};

pub(crate) fn install(args: &InstallArgs, policy_path: Option<&Path>) -> Result<()> {
    let place = &args.place;
    // A hook that names a broken policy would stop containers.
    if policy_path.is_some() {
        Policy::load(policy_path)?;
    }
    let call = OwnCall::new(policy_path)?;
    let report = match place.engine {
        Engine::Enroot => {
            let directory = enroot_directory(place)?;
            if args.refresh && !directory.as_deref().is_some_and(enroot::is_installed) {
                return Ok(());
            }
            install_for_enroot(directory, place.user)?
        }
        Engine::Podman => install_for_podman(place, args.stage.unwrap_or(Stage::Precreate), &call)?,
        Engine::Docker => installer(Daemon::Docker, place)?.install(&call, args.default)?,
        Engine::Containerd => installer(Daemon::Containerd, place)?.install(&call, true)?,
    };
    output::print(report)
}

pub(crate) fn uninstall(place: &Place) -> Result<()> {
    let report = match place.engine {
        Engine::Enroot => match enroot_directory(place)? {
            Some(directory) => enroot::uninstall(&directory)?,
            None => String::new(),
        },
        Engine::Podman => match &place.hooks_dir {
            Some(directory) => podman::uninstall_from(existing(directory)?)?,
            None => podman::uninstall(place.user)?,
        },
        Engine::Docker => installer(Daemon::Docker, place)?.uninstall()?,
        Engine::Containerd => installer(Daemon::Containerd, place)?.uninstall()?,
    };
    if report.is_empty() {
        let engine = place.engine.to_possible_value().unwrap_or_default();
        let name = engine.get_name();
        return output::print(format!(
            "Found no hook of ours for {name}; nothing to do.\n"
        ));
    }
    output::print(report)
}

fn install_for_enroot(directory: Option<PathBuf>, for_user: bool) -> Result<String> {
    let directory = directory.context(
        "cannot find enroot's configuration; put enroot on PATH, set ENROOT_SYSCONF_PATH, or name \
         its hooks.d with --hooks-dir",
    )?;
    let mut report = enroot::install(&directory)?;
    let beside = directory.parent().and_then(SiteRequest::in_enroot_conf);
    if let Some(request) = beside.or_else(enroot::site_request) {
        log::warn!(
            "{request}, so a default in the policy never applies; remove that line to use one"
        );
    }
    if for_user {
        report += "The system's hook runs first: set MELLANOX_VISIBLE_DEVICES=void, and ask with \
                   RDMA_VISIBLE_DEVICES.\n";
    }
    Ok(report)
}

fn install_for_podman(place: &Place, stage: Stage, call: &OwnCall) -> Result<String> {
    match &place.hooks_dir {
        Some(directory) => podman::install_in(existing(directory)?, stage, call),
        None => podman::install(place.user, stage, call),
    }
}

fn installer(daemon: Daemon, place: &Place) -> Result<Installer> {
    let config = place
        .engine_config
        .as_deref()
        .unwrap_or(daemon.usual_config());
    Ok(Installer {
        daemon,
        config: std::path::absolute(config).context("--engine-config")?,
        is_named: place.engine_config.is_some(),
        is_dry_run: place.dry_run,
    })
}

fn enroot_directory(place: &Place) -> Result<Option<PathBuf>> {
    match &place.hooks_dir {
        Some(directory) => Ok(Some(existing(directory)?.to_owned())),
        None if place.user => enroot::user_directory().map(Some),
        None => Ok(enroot::system_directory()),
    }
}

fn existing(directory: &Path) -> Result<&Path> {
    ensure!(
        directory.is_dir(),
        "{} is not a directory; check --hooks-dir, or make it",
        directory.display()
    );
    Ok(directory)
}
