//! How much input the hook takes. `docs/security.md` lists the same figures.

use std::fmt::Display;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

pub(crate) const OCI_STATE: usize = 4 * MIB;
pub(crate) const OCI_CONFIG: usize = 16 * MIB;
pub(crate) const ENVIRONMENT_FILE: usize = 16 * MIB;
pub(crate) const POLICY: usize = MIB;
/// A file of Docker's or containerd's.
pub(crate) const ENGINE_CONFIG: usize = 16 * MIB;
/// At the top of a `daemon.json` and in its `runtimes`. Docker knows about a hundred.
pub(crate) const DOCKER_KEYS: usize = 1024;
/// It holds such a file twice, as JSON strings.
pub(crate) const INSTALL_RECORD: usize = 5 * ENGINE_CONFIG;
pub(crate) const ENGINE_IMPORTS: usize = 1024;
/// One message from the container runtime to the NRI plugin. It is ttrpc's own limit.
pub(crate) const NRI_MESSAGE: usize = 4 * MIB;
pub(crate) const INSTALLED_FILE: usize = 256 * MIB;
/// A file of procfs or of a cgroup. A busy Kubernetes node has a mount table of some megabytes.
pub(crate) const PROC_FILE: usize = 256 * MIB;
/// An image's `/etc/ld.so.cache`. One with every library of a distribution has about 1 MiB.
pub(crate) const LOADER_CACHE: usize = 16 * MIB;
/// Directories in a variable such as `LD_LIBRARY_PATH`.
pub(crate) const SEARCH_PATH: usize = 1024;
/// Names that are looked at in an image, in all, to find its libraries.
pub(crate) const LIBRARY_SEARCH_STEPS: usize = 200_000;
/// Versions of Python whose packages are looked through, below one prefix.
pub(crate) const PYTHON_VERSIONS: usize = 16;
/// Copies of one library that are asked in a container.
pub(crate) const LIBRARIES: usize = 4;
/// What one of them may print. `ompi_info` prints about 600 KiB.
pub(crate) const LIBRARY_OUTPUT: usize = 4 * MIB;
/// How long it may take to answer, and how much longer for each device that it tries.
pub(crate) const LIBRARY_TIME: Duration = Duration::from_secs(8);
pub(crate) const TRAFFIC_TIME: Duration = Duration::from_secs(2);
/// An `nccl.conf`, enroot's `--conf`, or the orders of the last step.
pub(crate) const JOB_CONFIG: usize = 4 * MIB;
/// What the last step may send to the site's logs, and the characters of one message in that.
pub(crate) const FINDINGS: usize = 64 * KIB;
pub(crate) const FINDING_TEXT: usize = 4 * KIB;
/// How long after the hook the step may come.
pub(crate) const FINDINGS_TIME: Duration = Duration::from_secs(600);
/// The tasks of one `check --peers`, and the ports that each may bring.
pub(crate) const RANKS: usize = 131_072;
pub(crate) const RANK_PORTS: usize = 64;
/// The trials that one rank may be given at a time.
pub(crate) const RANK_TRIALS: usize = 8192;
/// A line from a peer that is not yet known to be of the job, and one from a peer that is.
pub(crate) const STRANGERS_LINE: usize = 2 * KIB;
pub(crate) const PEERS_LINE: usize = 2 * MIB;
/// What a rank says of itself as it arrives, and the characters of one text in that.
pub(crate) const ARRIVAL: usize = 128 * KIB;
pub(crate) const PEERS_TEXT: usize = KIB;
/// How long a caller may take to say who it is, and how many may be at that at a time.
pub(crate) const STRANGERS_TIME: Duration = Duration::from_secs(5);
pub(crate) const STRANGERS: usize = 1024;
pub(crate) const GROUP_DEPTH: usize = 16;
pub(crate) const SELECTION: usize = 64 * KIB;
pub(crate) const SELECTION_TERMS: usize = 4096;
/// What the ranges and braces of all of a policy's groups and expectations stand for.
pub(crate) const POLICY_TERMS: usize = 65_536;
pub(crate) const TERM: usize = 256;
pub(crate) const TOPOLOGY_FILE: usize = MIB;
/// In a topology file or a snapshot.
pub(crate) const GPUS: usize = 1024;
/// The devices of one GPU in a topology file.
pub(crate) const PARTNERS: usize = 256;
pub(crate) const NCCL_FILE: usize = 4 * MIB;
/// Elements, comments and the texts between them.
pub(crate) const NCCL_NODES: u32 = 8192;

pub(crate) const SNAPSHOT: usize = 16 * MIB;
/// The kernel's own limit.
pub(crate) const SNAPSHOT_DEVICES: usize = 8192;
pub(crate) const SNAPSHOT_PORTS: usize = 65536;
pub(crate) const COMPARED_SNAPSHOTS: usize = 100_000;
pub(crate) const SNAPSHOT_LINES: usize = 131072;

/// Reads to the end, unless that is more than `limit` bytes away.
pub(crate) fn read(source: impl Read, limit: usize, what: impl Display) -> Result<Vec<u8>> {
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

pub(crate) fn read_file(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let file = File::open(path).with_context(|| cannot_open(path))?;
    read(file, limit, path.display())
}

/// For a file that the hook can do without: `None` if it cannot be read. Bytes that are no UTF-8 are
/// replaced.
pub(crate) fn read_lossy(path: impl AsRef<Path>, limit: usize) -> Option<String> {
    let bytes = read_file(path.as_ref(), limit).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// Like `read_file`, for a file that need not exist.
pub(crate) fn read_optional_file(path: &Path, limit: usize) -> Result<Option<Vec<u8>>> {
    match File::open(path) {
        Ok(file) => read(file, limit, path.display()).map(Some),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            // The file, or its directory, may lie on a share that is not mounted.
            if let Some(link) = path
                .ancestors()
                .take(2)
                .find(|it| it.is_symlink() && !it.exists())
            {
                bail!(
                    "{}: {} is a link to nothing",
                    cannot_open(path),
                    link.display()
                );
            }
            Ok(None)
        }
        Err(error) => Err(error).context(cannot_open(path)),
    }
}

fn cannot_open(path: &Path) -> String {
    format!("cannot open {}", path.display())
}

/// The text of a file that a person may have saved.
pub(crate) fn text<'a>(bytes: &'a [u8], path: &Path) -> Result<&'a str> {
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
pub(crate) fn line_at(bytes: &[u8], offset: usize) -> usize {
    let before = bytes.iter().take(offset);
    before.filter(|&&byte| byte == b'\n').count() + 1
}

/// Editors on Windows put a byte order mark at the start of a file.
pub(crate) fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}
