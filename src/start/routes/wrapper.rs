//! `runtime`: Docker and containerd have no hook directory, so this stands in for their runtime. It
//! edits the bundle's config as `precreate` would, and then becomes runc or crun. An engine can
//! give its runtime no verb, so the program name `rdma-hook-runtime` leads here too.

use std::ffi::OsString;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::precreate::{self, Runtime};
use super::wrapper_later::keep_edits;
use crate::logging::Log;
use crate::policy::WrappedProgram;
use crate::start::oci::RuncArguments;
use crate::start::pipeline::asking;
use crate::{input_limits, output};

/// Tells a wrapper that another has run before it, and what that one ran.
const RUNS: &str = "RDMA_HOOK_RUNS";
const USUAL_RUNTIMES: [&str; 2] = ["runc", "crun"];
const USUAL_DIRECTORIES: [&str; 6] = [
    "/usr/local/sbin",
    "/usr/local/bin",
    "/usr/sbin",
    "/usr/bin",
    "/sbin",
    "/bin",
];

pub(crate) fn run(args: &[OsString], policy_path: Option<&Path>, log: &mut Log) -> Result<()> {
    let (chosen, args) = match args {
        [flag, name, rest @ ..] if flag == "--real-runtime" => (name.to_str(), rest),
        _ => (None, args),
    };
    let parsed = RuncArguments::parse(args);
    log.engine_log = parsed.engine_log();
    log.container_id = parsed
        .id
        .as_ref()
        .map(|id| id.to_string_lossy().into_owned());
    let loaded = asking::read_policy(policy_path, log);
    ensure_first_entry()?;
    let runtime = match (chosen, &loaded.policy.runtime) {
        (Some(name), _) => find_runtime(&[name])?,
        (None, WrappedProgram::Usual) => find_runtime(&USUAL_RUNTIMES)?,
        (None, WrappedProgram::Named(name)) => find_runtime(&[name])?,
        (None, WrappedProgram::Unclear) => {
            let unclear = "cannot tell which runtime the policy names, so none is run";
            return loaded.whole().map(drop).context(unclear);
        }
    };
    if args == ["--print-real-runtime"] {
        return output::print(format!("{}\n", runtime.display()));
    }

    // The call is good without this, and its container may be in the middle of a job.
    if let Some(call) = &parsed.later_call
        && let Err(error) = keep_edits(call, &parsed, &loaded.policy)
    {
        log.warn(&format!(
            "this call goes without the container's RDMA settings: {error:#}"
        ));
    }

    // A config that is missing is the real runtime's to report.
    if let Some(path) = parsed.config
        && let Some(original) = input_limits::read_optional_file(&path, input_limits::OCI_CONFIG)?
        && let Some(edited) = precreate::edit(
            &original,
            &path.display().to_string(),
            match path.parent() {
                Some(bundle) if !runtime.ends_with("runc") => Runtime::Other { bundle },
                _ => Runtime::Runc,
            },
            loaded,
            policy_path,
            log,
        )?
    {
        ensure!(
            !parsed.config_is_elsewhere,
            "{} asks for RDMA devices; make it the bundle's config.json",
            path.display()
        );
        output::replace(&path, &edited, None)?;
    }

    let error = Command::new(&runtime).args(args).env(RUNS, &runtime).exec();
    Err(error).with_context(|| format!("cannot run {}", runtime.display()))
}

/// A runtime that is a wrapper itself may be set to run this one, and so on without end.
fn ensure_first_entry() -> Result<()> {
    #[expect(
        clippy::disallowed_methods,
        reason = "the wrapper has set this variable itself"
    )]
    let Some(runtime) = std::env::var_os(RUNS) else {
        return Ok(());
    };
    bail!(
        "the wrapper ran {}, which has run the wrapper again; have the engine run that runtime, \
         and the wrapper only runc or crun (\"runtime\" in the policy)",
        runtime.display()
    )
}

/// The first of these programs that there is, unless it is this one under another name.
fn find_runtime(names: &[&str]) -> Result<PathBuf> {
    let own = std::fs::metadata("/proc/self/exe").ok();
    let directories = search_directories();
    for name in names {
        for directory in &directories {
            let path = directory.join(name);
            if path
                .metadata()
                .is_ok_and(|file| is_another_program(&file, own.as_ref()))
            {
                return Ok(path);
            }
        }
    }
    bail!(
        "cannot find the runtime {}; install it, or set \"runtime\" in the policy to its path",
        names.join(" or ")
    )
}

fn search_directories() -> Vec<PathBuf> {
    #[expect(
        clippy::disallowed_methods,
        reason = "the wrapper's environment is its daemon's, never a container's"
    )]
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let mut directories: Vec<_> = std::env::split_paths(&search_path).collect();
    // The working directory is the bundle, so a relative entry could lead into the image.
    directories.retain(|directory| directory.is_absolute());
    directories.extend(USUAL_DIRECTORIES.map(PathBuf::from));
    directories
}

fn is_another_program(file: &Metadata, own: Option<&Metadata>) -> bool {
    let is_own = own.is_some_and(|own| (own.dev(), own.ino()) == (file.dev(), file.ino()));
    file.is_file() && file.mode() & 0o111 != 0 && !is_own
}
