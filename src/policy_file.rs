//! Finding and reading the policy's file.

use std::path::Path;

use anyhow::Result;
use toml::de::DeTable;

use crate::decide::Policy;
use crate::limits;

const DEFAULT_PATH: &str = "/etc/rdma-hook/config.toml";

/// Reads `--config`, which must exist, or else the default file, which need not.
pub fn load(path: Option<&Path>) -> Result<Policy> {
    match read(path)? {
        Some((path, bytes)) => Policy::parse(limits::text(&bytes, path)?, path),
        None => Ok(Policy::default()),
    }
}

/// The key `runtime`, even from a file with errors: the wrapper must go on serving containers that
/// ask for nothing.
pub fn runtime(path: Option<&Path>) -> Option<String> {
    let (_, bytes) = read(path).ok()??;
    let text = String::from_utf8_lossy(limits::without_bom(&bytes));
    let (table, _errors) = DeTable::parse_recoverable(&text);
    let name = table.get_ref().get("runtime")?.get_ref().as_str()?;
    (!name.is_empty()).then(|| name.to_owned())
}

fn read(path: Option<&Path>) -> Result<Option<(&Path, Vec<u8>)>> {
    if let Some(path) = path {
        return Ok(Some((path, limits::read_file(path, limits::POLICY)?)));
    }
    let path = Path::new(DEFAULT_PATH);
    let bytes = limits::read_optional_file(path, limits::POLICY)?;
    Ok(bytes.map(|bytes| (path, bytes)))
}
