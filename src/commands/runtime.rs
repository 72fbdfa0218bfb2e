//! `runtime`: edit the bundle's config as `precreate` would, then become runc or crun.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::input::runtime_args::RuntimeArgs;
use crate::policy::Policy;
use crate::{limits, logging, output};

pub fn run(args: &[OsString], config: Option<&Path>) -> Result<()> {
    let parsed = RuntimeArgs::parse(args);
    parsed
        .log
        .inspect(|path| logging::also_to_runtime_log(path, parsed.log_is_json));
    parsed
        .id
        .inspect(|id| logging::name_container(&id.to_string_lossy()));
    let runtime = find_runtime(Policy::runtime(config).as_deref())?;

    // A config that is missing is the real runtime's to report.
    if let Some(path) = parsed.config
        && let Some(original) = limits::read_optional_file(&path, limits::OCI_CONFIG)?
        && let Some(edited) =
            super::precreate::edit(&original, &path.display().to_string(), config)?
    {
        ensure!(
            !parsed.config_is_elsewhere,
            "{} asks for RDMA devices; make it the bundle's config.json",
            path.display()
        );
        output::replace(&path, &edited, None)?;
    }
    Err(Command::new(&runtime).args(args).exec())
        .with_context(|| format!("cannot run {}", runtime.display()))
}

fn find_runtime(configured: Option<&str>) -> Result<PathBuf> {
    #[expect(
        clippy::disallowed_methods,
        reason = "the wrapper's environment is its daemon's, never a container's"
    )]
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let usual = [
        "/usr/local/sbin",
        "/usr/local/bin",
        "/usr/sbin",
        "/usr/bin",
        "/sbin",
        "/bin",
    ]
    .map(PathBuf::from);
    // The working directory is the bundle, so a relative entry could lead into the image.
    let directories: Vec<_> = std::env::split_paths(&search_path)
        .filter(|it| it.is_absolute())
        .chain(usual)
        .collect();

    let own = std::fs::metadata("/proc/self/exe")
        .ok()
        .map(|own| (own.dev(), own.ino()));
    let is_runtime = |path: &PathBuf| {
        path.metadata().is_ok_and(|it| {
            it.is_file() && it.mode() & 0o111 != 0 && Some((it.dev(), it.ino())) != own
        })
    };
    let names = configured.map_or(vec!["runc", "crun"], |name| vec![name]);
    let mut candidates = names.iter().flat_map(|name| {
        directories
            .iter()
            .map(move |directory| directory.join(name))
    });
    candidates.find(is_runtime).with_context(|| {
        format!(
            "cannot find the runtime {}; install it, or set \"runtime\" in the policy to its path",
            names.join(" or ")
        )
    })
}
