//! `install` and `uninstall`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::cli::{Engine, Place, Stage};
use crate::install::{enroot, own_path, podman};
use crate::output;
use crate::policy::Policy;
use crate::render::config_edits::FinishHook;

pub fn install(
    place: &Place,
    stage: Option<Stage>,
    refresh: bool,
    config: Option<&Path>,
) -> Result<()> {
    let report = match place.engine {
        Engine::Enroot => {
            let directory = enroot_directory(place)?;
            if refresh && !directory.as_deref().is_some_and(enroot::is_installed) {
                return Ok(());
            }
            let remedy =
                "put enroot on PATH, set ENROOT_SYSCONF_PATH, or name its hooks.d with --hooks-dir";
            let report = enroot::install(
                &directory
                    .with_context(|| format!("cannot find enroot's configuration; {remedy}"))?,
            )?;
            let advice = "The system's hook runs first: set MELLANOX_VISIBLE_DEVICES=void, and ask with RDMA_VISIBLE_DEVICES.\n";
            report + if place.user { advice } else { "" }
        }
        Engine::Podman => {
            config.map(|path| Policy::load(Some(path))).transpose()?;
            let call = FinishHook::new(&own_path()?, config)?;
            let precreate = stage != Some(Stage::Prestart);
            let file = podman::hook_file(precreate, &call.path, call.config.as_deref())?;
            match &place.hooks_dir {
                Some(directory) => podman::install_in(existing(directory)?, &file)?,
                None => podman::install(place.user, precreate, &file)?,
            }
        }
    };
    if !cfg!(target_feature = "crt-static") {
        log::warn!(
            "this binary is not static: it may not run from an `enroot bundle` on another host, and the dynamic \
             loader obeys its environment; use a package, or `cargo build --release` in a checkout"
        );
    }
    output::print(report)
}

pub fn uninstall(place: &Place) -> Result<()> {
    let report = match (place.engine, &place.hooks_dir) {
        (Engine::Enroot, _) => enroot_directory(place)?
            .as_deref()
            .map(enroot::uninstall)
            .transpose()?
            .unwrap_or_default(),
        (Engine::Podman, Some(directory)) => podman::uninstall_from(existing(directory)?)?,
        (Engine::Podman, None) => podman::uninstall(place.user)?,
    };
    let engine = if place.engine == Engine::Enroot {
        "enroot"
    } else {
        "podman"
    };
    output::print(if report.is_empty() {
        format!("Found no hook of ours for {engine}; nothing to do.\n")
    } else {
        report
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
