//! How much input the hook takes. `docs/security.md` lists the same figures.

use std::fmt::Display;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

pub const OCI_STATE: usize = 4 * MIB;
pub const OCI_CONFIG: usize = 16 * MIB;
pub const ENVIRONMENT_FILE: usize = 16 * MIB;
pub const POLICY: usize = MIB;
/// A file of Docker's or containerd's.
pub const ENGINE_CONFIG: usize = 16 * MIB;
pub const ENGINE_IMPORTS: usize = 1024;
/// One message from the container runtime to the NRI plugin. It is ttrpc's own limit.
pub const NRI_MESSAGE: usize = 4 * MIB;
pub const INSTALLED_FILE: usize = 256 * MIB;
/// A file of procfs or of a cgroup. A busy Kubernetes node has a mount table of some megabytes.
pub const PROC_FILE: usize = 256 * MIB;
/// An image's `/etc/ld.so.cache`. One with every library of a distribution has about 1 MiB.
pub const LOADER_CACHE: usize = 16 * MIB;
/// Directories in a variable such as `LD_LIBRARY_PATH`.
pub const SEARCH_PATH: usize = 1024;
/// Names that are looked at in an image, in all, to find its libraries.
pub const LIBRARY_SEARCH_STEPS: usize = 200_000;
pub const GROUP_DEPTH: usize = 16;
pub const SELECTION: usize = 64 * KIB;
pub const SELECTION_TERMS: usize = 4096;
pub const TERM: usize = 256;
pub const TOPOLOGY_FILE: usize = MIB;
/// In a topology file or a snapshot.
pub const GPUS: usize = 1024;
/// The devices of one GPU in a topology file.
pub const PARTNERS: usize = 256;
pub const NCCL_FILE: usize = 4 * MIB;
/// Elements, comments and the texts between them.
pub const NCCL_NODES: u32 = 8192;

pub const SNAPSHOT: usize = 16 * MIB;
/// The kernel's own limit.
pub const SNAPSHOT_DEVICES: usize = 8192;
pub const SNAPSHOT_PORTS: usize = 65536;
pub const SNAPSHOT_LINES: usize = 131072;

/// Reads to the end, unless that is more than `limit` bytes away.
pub fn read(source: impl Read, limit: usize, what: impl Display) -> Result<Vec<u8>> {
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
    let file = File::open(path).with_context(|| cannot_open(path))?;
    read(file, limit, path.display())
}

/// Like `read_file`, for a file that need not exist.
pub fn read_optional_file(path: &Path, limit: usize) -> Result<Option<Vec<u8>>> {
    match File::open(path) {
        Ok(file) => read(file, limit, path.display()).map(Some),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).context(cannot_open(path)),
    }
}

fn cannot_open(path: &Path) -> String {
    format!("cannot open {}", path.display())
}

/// The text of a file that a person may have saved.
pub fn text<'a>(bytes: &'a [u8], path: &Path) -> Result<&'a str> {
    let bytes = without_bom(bytes);
    str::from_utf8(bytes).map_err(|error| {
        let line = line_at(bytes, error.valid_up_to());
        anyhow!(
            "{}, line {line}: not UTF-8 text; save the file as UTF-8",
            path.display()
        )
    })
}

/// The number of the line that holds the byte at `offset`.
pub fn line_at(bytes: &[u8], offset: usize) -> usize {
    let before = bytes.iter().take(offset);
    before.filter(|&&byte| byte == b'\n').count() + 1
}

/// Editors on Windows put a byte order mark at the start of a file.
pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}
