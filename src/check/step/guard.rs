//! Keeping the image's code from the runtime. While a start hook runs, the runtime is still the
//! container's first process, and holds descriptors of the host.

use std::io::ErrorKind::{NotFound, PermissionDenied};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use nix::sys::prctl;
use nix::sys::statfs::{PROC_SUPER_MAGIC, statfs};
use nix::unistd::getppid;

use crate::sys;

/// `CAP_DAC_OVERRIDE`, `CAP_DAC_READ_SEARCH` and `CAP_IPC_LOCK`. Without them, the step would refuse
/// a job that can read its libraries and lock its memory.
const KEPT_CAPABILITIES: u32 = 1 << 1 | 1 << 2 | 1 << 14;

/// After this, neither this process nor a child can trace the runtime or follow its links in `/proc`,
/// and no child can trace this process. An error says that no code of the image may run.
pub(super) fn leave_runtimes_reach() -> Result<()> {
    prctl::set_no_new_privs().context("cannot give up new privileges")?;
    // Linux lets a process trace another only if it has all of that one's capabilities, or CAP_SYS_PTRACE.
    sys::keep_only_capabilities(KEPT_CAPABILITIES).context("cannot give up capabilities")?;
    prctl::set_dumpable(false).context("cannot forbid tracing")?;
    // Landlock also keeps a runtime out of reach that has no capability to lack. Not every kernel has it.
    let _ = sys::enter_landlock_domain();
    ensure!(
        !can_reach_runtime()?,
        "without Landlock, it could reach the runtime of a container that is root and has no capabilities"
    );
    Ok(())
}

/// The kernel makes the same test for `exe` as for each descriptor. Threads can differ in it.
fn can_reach_runtime() -> Result<bool> {
    let is_procfs = statfs("/proc").is_ok_and(|it| it.filesystem_type() == PROC_SUPER_MAGIC);
    ensure!(is_procfs, "there is no /proc");
    let threads = match Path::new(&format!("/proc/{}/task", getppid())).read_dir() {
        // With `hidepid`, a process that is out of reach is not listed either.
        Err(error) if matches!(error.kind(), NotFound | PermissionDenied) => return Ok(false),
        listed => listed?,
    };
    for thread in threads {
        if thread?.path().join("exe").read_link().is_ok() {
            return Ok(true);
        }
    }
    Ok(false)
}
