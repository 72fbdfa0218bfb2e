//! glibc's `/etc/ld.so.cache`: a header, entries of a fixed size, and the texts that they point to.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Before glibc 2.32 a table in an older format comes first.
const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
const HEADER_SIZE: usize = 48;
const ENTRY_SIZE: usize = 24;
/// The bits of an entry's flags that name a 64-bit architecture. A 32-bit x86 library has none.
const ARCHITECTURE: usize = 0xff00;
const LONGEST_PATH: usize = 4096;

/// The paths of the libraries whose name starts with `prefix`. A damaged cache lists fewer.
pub(crate) fn paths_of<'a>(cache: &'a [u8], prefix: &str) -> Vec<&'a Path> {
    let start = cache.windows(MAGIC.len()).position(|bytes| bytes == MAGIC);
    let table = start.and_then(|start| cache.get(start..));
    let table = table.unwrap_or_default();
    let count = word_at(table, MAGIC.len()).unwrap_or(0);
    let entries = table.get(HEADER_SIZE..).unwrap_or_default();
    entries
        .chunks_exact(ENTRY_SIZE)
        .take(count)
        .filter_map(|entry| path_if_named(table, entry, prefix))
        .collect()
}

fn path_if_named<'a>(table: &'a [u8], entry: &[u8], prefix: &str) -> Option<&'a Path> {
    let (flags, name, path) = (word_at(entry, 0)?, word_at(entry, 4)?, word_at(entry, 8)?);
    if flags & ARCHITECTURE == 0 || !table.get(name..)?.starts_with(prefix.as_bytes()) {
        return None;
    }
    let text = table.get(path..table.len().min(path.saturating_add(LONGEST_PATH)))?;
    let path = CStr::from_bytes_until_nul(text).ok()?;
    Some(Path::new(OsStr::from_bytes(path.to_bytes())))
}

fn word_at(bytes: &[u8], offset: usize) -> Option<usize> {
    let word = bytes.get(offset..)?.first_chunk()?;
    usize::try_from(u32::from_ne_bytes(*word)).ok()
}
