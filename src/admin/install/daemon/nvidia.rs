//! NVIDIA's runtime is a wrapper too, and belongs outside ours. Inside, the nodes that it adds
//! would come too late for ours to see. Its installer also adopts the engine's runtime as its own,
//! and then the two would run each other.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::edits::read_text;
use super::launcher::{is_wrapper, link_beside};
use super::outcome::InstallPlan;
use crate::admin::install::toml_values::{parse, value_at};
use crate::process::OwnCall;

pub(crate) fn is_its_runtime(program: &str) -> bool {
    program.contains("nvidia-container-runtime")
}

/// The wrapper that NVIDIA's runtime at `program` runs, if it does. It takes the first of its list.
pub(crate) fn wrapper_of(program: &str) -> Option<String> {
    let document = parse(&read_text(&config_of(program)).ok()??).ok()?;
    let list = value_at(&document, &["nvidia-container-runtime", "runtimes"])?;
    let first = list.as_array()?.first()?.as_str()?;
    is_wrapper(first).then(|| first.to_owned())
}

pub(super) fn remark_on_uninstall(program: &str) -> Option<String> {
    Some(format!(
        "NVIDIA's runtime runs {}; take that out of `runtimes` in {} yourself.\n",
        wrapper_of(program)?,
        config_of(program).display()
    ))
}

/// The engine's own file stays as it is, and NVIDIA's is NVIDIA's installer's to write.
pub(super) fn plan_as_default(program: &str, call: &OwnCall) -> Result<InstallPlan> {
    ensure!(
        wrapper_of(program).is_some(),
        "the default runtime is NVIDIA's, which must stay outside the wrapper; {}",
        remedy(program, call)
    );
    Ok(InstallPlan {
        remarks: vec!["NVIDIA's runtime is the default, and runs the wrapper.".to_owned()],
        ..InstallPlan::default()
    })
}

/// For an engine that has NVIDIA's runtime beside its default.
pub(super) fn remark_on<'a>(
    mut programs: impl Iterator<Item = &'a str>,
    call: &OwnCall,
) -> Option<String> {
    let program = programs.find(|it| is_its_runtime(it) && wrapper_of(it).is_none())?;
    Some(format!(
        "A container that chooses NVIDIA's runtime does not meet the wrapper: {}.",
        remedy(program, call)
    ))
}

fn remedy(program: &str, call: &OwnCall) -> String {
    format!(
        "put \"{}\" first in `runtimes` below [nvidia-container-runtime] in {}",
        link_beside(call).display(),
        config_of(program).display()
    )
}

/// The GPU Operator keeps the configuration beside the program.
fn config_of(program: &str) -> PathBuf {
    let beside = Path::new(program).with_file_name(".config/nvidia-container-runtime/config.toml");
    if beside.is_absolute() && beside.exists() {
        beside
    } else {
        "/etc/nvidia-container-runtime/config.toml".into()
    }
}
