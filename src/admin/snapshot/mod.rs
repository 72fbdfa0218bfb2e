//! A host's RDMA layout as text. `docs/reference.md` describes the format.

mod files;
mod format;
mod guids;
mod parse;
mod setup;
mod write;

use std::path::Path;

use anyhow::{Context, Result};

use crate::input_limits;
pub(crate) use files::Files;
pub(crate) use guids::GuidReplacements;
pub(crate) use parse::parse;
pub(crate) use setup::{Setup, Snapshot};
pub(crate) use write::write;

pub(crate) fn load(path: &Path) -> Result<Snapshot> {
    let bytes = input_limits::read_file(path, input_limits::SNAPSHOT)?;
    parse(input_limits::text(&bytes, path)?).with_context(|| path.display().to_string())
}
