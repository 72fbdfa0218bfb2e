//! The program that a daemon is told to run. containerd can give it no arguments, so where the
//! wrapper needs some, that is a script beside the daemon's configuration.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::edits::{Change, FileRole, read_text};
use crate::admin::install::files::is_same_place;
use crate::process::OwnCall;

const NAME: &str = "rdma-hook-runtime";
const HEADER: &str = "#!/bin/sh
# Written by `rdma-hook install`. The engine runs this in the place of its runtime.
";

pub(crate) fn is_wrapper(program: &str) -> bool {
    Path::new(program).ends_with(NAME)
}

/// What the wrapper has to be told.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct WrapperFlags {
    pub policy_file: Option<String>,
    /// The runtime that ran before, with its arguments. Empty for the daemon's own choice.
    pub real: Vec<String>,
}

impl WrapperFlags {
    /// What `program` tells it, if that is the script that an earlier install has written.
    pub(crate) fn of(program: &str, config: &Path) -> Self {
        if Path::new(program) == script_beside(config) {
            Self::of_script(config)
        } else {
            Self::default()
        }
    }

    pub(crate) fn of_script(config: &Path) -> Self {
        let script = read_text(&script_beside(config)).unwrap_or_default();
        let words = shlex::split(&script.unwrap_or_default()).unwrap_or_default();
        // The wrapper's call is the first that passes the script's own arguments on.
        let mut call = words.into_iter().take_while(|word| word != "$@;").fuse();
        let own: Vec<_> = call
            .by_ref()
            .take_while(|it| it != "--real-runtime")
            .collect();
        Self {
            policy_file: own.into_iter().skip_while(|it| it != "--config").nth(1),
            real: call.collect(),
        }
    }
}

/// The program to name, and the script to write if that is one.
pub(crate) fn with_flags(
    config: &Path,
    call: &OwnCall,
    flags: &WrapperFlags,
) -> Result<(String, Option<Change>)> {
    let link = link_beside(call);
    if *flags == WrapperFlags::default() && is_same_place(&link, call.program.as_ref()) {
        return Ok((text_of(&link)?, None));
    }

    let mut wrapper = vec![call.program.as_str(), "runtime"];
    if let Some(policy_file) = &flags.policy_file {
        wrapper.extend(["--config", policy_file]);
    }
    let mut real: Vec<_> = flags.real.iter().map(String::as_str).collect();
    if real.is_empty() {
        real.push("runc");
    } else {
        wrapper.push("--real-runtime");
        wrapper.extend(&real);
    }
    // Its last line keeps containers starting after the package is removed.
    let text = format!(
        "{HEADER}if [ -x {} ]; then exec {} \"$@\"; fi\nexec {} \"$@\"\n",
        shlex::try_quote(&call.program)?,
        shlex::try_join(wrapper)?,
        shlex::try_join(real)?
    );
    let path = script_beside(config);
    let script = Change::to(&path, Some(text), FileRole::Program)?;
    Ok((text_of(&path)?, Some(script)))
}

/// The script without its call of the wrapper. A daemon goes on running it until it is restarted,
/// and for each container until that ends.
pub(crate) fn retired(config: &Path) -> Result<Option<Change>> {
    let path = script_beside(config);
    let script = read_text(&path).unwrap_or_default().unwrap_or_default();
    let last_line = script.strip_prefix(HEADER).and_then(|it| it.lines().last());
    let text = last_line.map(|line| format!("{HEADER}{line}\n"));
    text.map(|text| Change::to(&path, Some(text), FileRole::Program))
        .transpose()
}

/// The wrapper's own name, which the packages bring.
pub(crate) fn link_beside(call: &OwnCall) -> PathBuf {
    Path::new(&call.program).with_file_name(NAME)
}

/// Each configuration has its own, as each may have another real runtime.
pub(crate) fn script_beside(config: &Path) -> PathBuf {
    config.with_added_extension("bin").join(NAME)
}

fn text_of(path: &Path) -> Result<String> {
    let text = path.to_str().map(str::to_owned);
    text.with_context(|| format!("the path {} is not UTF-8", path.display()))
}
