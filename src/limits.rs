//! How much input the hook takes. `docs/security.md` lists the same figures.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

pub const OCI_STATE: usize = 4 * MIB;
pub const OCI_CONFIG: usize = 16 * MIB;
pub const ENVIRONMENT_FILE: usize = 16 * MIB;
pub const POLICY: usize = MIB;
pub const INSTALLED_FILE: usize = 256 * MIB;
pub const GROUP_DEPTH: usize = 16;
pub const SELECTION: usize = 64 * KIB;
pub const SELECTION_TERMS: usize = 4096;
pub const TERM: usize = 256;
pub const SNAPSHOT: usize = 16 * MIB;
/// The kernel's own limit.
pub const SNAPSHOT_DEVICES: usize = 8192;
pub const SNAPSHOT_PORTS: usize = 65536;
pub const SNAPSHOT_LINES: usize = 131072;

/// Reads to the end, unless that is more than `limit` bytes away.
pub fn read(source: impl Read, limit: usize, what: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(8 * KIB);
    source
        .take(limit as u64 + 1)
        .read_to_end(&mut bytes)
        .with_context(|| format!("cannot read {what}"))?;
    ensure!(
        bytes.len() <= limit,
        "{what} is larger than the limit of {} MiB; make it smaller",
        limit / MIB
    );
    Ok(bytes)
}

pub fn read_file(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    read(file, limit, &path.display().to_string())
}

/// Like `read_file`, for a file that need not exist.
pub fn read_optional_file(path: &Path, limit: usize) -> Result<Option<Vec<u8>>> {
    let is_missing = |error: &std::io::Error| error.kind() == std::io::ErrorKind::NotFound;
    match read_file(path, limit) {
        Err(error) if error.downcast_ref().is_some_and(is_missing) => Ok(None),
        other => other.map(Some),
    }
}

/// The text of a file that a person may have saved, without its byte order mark.
pub fn text<'a>(bytes: &'a [u8], path: &Path) -> Result<&'a str> {
    let text = str::from_utf8(bytes).map_err(|error| {
        let line = bytes
            .iter()
            .take(error.valid_up_to())
            .filter(|&&byte| byte == b'\n')
            .count()
            + 1;
        anyhow::anyhow!(
            "{}, line {line}: not UTF-8 text; save the file as UTF-8",
            path.display()
        )
    })?;
    Ok(text.trim_start_matches('\u{feff}'))
}
