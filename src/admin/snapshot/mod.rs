//! `snapshot`: a host's RDMA layout as text. `docs/snapshot.md` describes the format.

mod files;
mod format;
mod guids;
mod parse;
mod write;

use std::path::Path;

use anyhow::{Context, Result};

use crate::host::Host;
use crate::{input_limits, output};
pub(crate) use files::Files;
pub(crate) use guids::GuidReplacements;
pub(crate) use parse::parse;
pub(crate) use write::write;

pub(crate) fn load(path: &Path) -> Result<Host> {
    let bytes = input_limits::read_file(path, input_limits::SNAPSHOT)?;
    parse(input_limits::text(&bytes, path)?).with_context(|| path.display().to_string())
}

pub(crate) fn run(replace_guids: bool) -> Result<()> {
    let host = Host::this_machine()?;
    let guids = if replace_guids {
        GuidReplacements::for_host(&host)
    } else {
        GuidReplacements::default()
    };
    output::print(write(&host, &guids))
}
