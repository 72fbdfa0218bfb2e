//! What this process is: its program, its user and its environment.

use std::convert::Infallible;
use std::ffi::{CStr, CString, OsStr, OsString};
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use nix::NixPath;
use nix::errno::Errno;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use nix::sys::stat::{fstat, stat};
use nix::unistd::{
    AccessFlags, Gid, Uid, access, execv, execvp, geteuid, getgroups, gethostname, setfsgid,
    setfsuid, setgroups,
};
use serde::{Deserialize, Serialize};

use crate::phrase::quote;
use crate::{input_limits, sys};

/// How a file that outlives this process calls this program again, with the same policy.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OwnCall {
    pub program: String,
    pub policy_file: Option<String>,
}

impl OwnCall {
    pub(crate) fn new(policy_file: Option<&Path>) -> Result<Self> {
        let program = std::env::current_exe().context("cannot find this program's own path")?;
        Ok(Self {
            program: absolute_text(&program)?,
            policy_file: policy_file.map(absolute_text).transpose()?,
        })
    }
}

fn absolute_text(path: &Path) -> Result<String> {
    let absolute = std::path::absolute(path)?;
    let text = absolute
        .to_str()
        .with_context(|| format!("the path {} is not UTF-8", path.display()))?;
    Ok(text.to_owned())
}

/// No OCI route may take a request from here: their environment can be anyone's, and only the
/// config counts.
#[expect(
    clippy::disallowed_methods,
    reason = "enroot and a person's shell ask through it"
)]
pub(crate) fn environment() -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os()
}

/// Whether this process is root in the initial user namespace, as a rootless runtime's hook is not.
pub(crate) fn is_real_root() -> bool {
    geteuid().is_root() && is_in_initial_user_namespace()
}

/// `uid_map` cannot tell: systemd makes namespaces that map every id to itself.
pub(crate) fn is_in_initial_user_namespace() -> bool {
    /// The kernel's fixed number for it.
    const INITIAL_NAMESPACE: u64 = 0xefff_fffd;

    // A kernel without user namespaces has no such file.
    stat("/proc/self/ns/user").map_or(true, |namespace| namespace.st_ino == INITIAL_NAMESPACE)
}

/// Whether this process is real root, or is in the user namespace that `enroot start --root` makes
/// for root.
pub(crate) fn is_root_outside_too() -> bool {
    if is_real_root() {
        return true;
    }
    let map = input_limits::read_file(Path::new("/proc/self/uid_map"), input_limits::PROC_FILE);
    let map = String::from_utf8_lossy(map.as_deref().unwrap_or_default());
    map.split_whitespace().eq(["0", "0", "1"])
}

/// Root in a container may lack this.
pub(crate) fn may_raise_limits() -> bool {
    const CAP_SYS_RESOURCE: u32 = 24;
    geteuid().is_root() && has_capability(CAP_SYS_RESOURCE)
}

/// `RLIMIT_MEMLOCK`, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Rlimit {
    pub soft: u64,
    pub hard: u64,
}

impl Rlimit {
    pub(crate) const NONE: Self = Self {
        soft: RLIM_INFINITY,
        hard: RLIM_INFINITY,
    };
}

pub(crate) fn memlock_limit() -> Option<Rlimit> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_MEMLOCK).ok()?;
    Some(Rlimit { soft, hard })
}

/// The limit, unless a capability lifts it.
pub(crate) fn lockable_memory() -> Option<Rlimit> {
    const CAP_IPC_LOCK: u32 = 14;
    let limit = memlock_limit()?;
    let is_lifted = limit != Rlimit::NONE && has_capability(CAP_IPC_LOCK);
    Some(if is_lifted { Rlimit::NONE } else { limit })
}

/// For limits, only a capability in the initial user namespace counts.
fn has_capability(number: u32) -> bool {
    sys::effective_capabilities().is_ok_and(|it| it >> number & 1 == 1)
        && is_in_initial_user_namespace()
}

/// Who a process is to the host's files.
#[derive(Clone, Debug)]
pub(crate) struct User {
    pub uid: Uid,
    pub gid: Gid,
    pub groups: Vec<Gid>,
}

/// Runs `look` with no more access to files than `user` has, so that the kernel judges modes and
/// access lists. `None` if this process may not act as another user.
pub(crate) fn as_user<T>(user: &User, look: impl FnOnce() -> T) -> Option<T> {
    let own_groups = getgroups().ok()?;
    setgroups(&user.groups).ok()?;
    let (own_gid, own_uid) = (setfsgid(user.gid), setfsuid(user.uid));
    let seen = look();
    setfsuid(own_uid);
    setfsgid(own_gid);
    setgroups(&own_groups).ok()?;
    Some(seen)
}

/// Those above stderr.
pub(crate) fn open_descriptors() -> Result<Vec<RawFd>> {
    let mut descriptors = Vec::new();
    for entry in std::fs::read_dir("/proc/self/fd").context("there is no /proc")? {
        let number = entry?.file_name().to_string_lossy().parse::<RawFd>()?;
        descriptors.extend((number > 2).then_some(number));
    }
    Ok(descriptors)
}

pub(crate) fn host_name() -> Option<String> {
    Some(gethostname().ok()?.to_string_lossy().into_owned())
}

/// A file that the kernel cannot run is taken for a shell script.
pub(crate) fn become_command_like_env(command: &[OsString]) -> ExitCode {
    become_command(command, execvp)
}

/// A file that the kernel cannot run is an error.
pub(crate) fn become_command_like_a_runtime(command: &[OsString]) -> ExitCode {
    become_command(command, |program, words| {
        let name = Path::new(OsStr::from_bytes(program.to_bytes()));
        if program.to_bytes().contains(&b'/') {
            return execv(program, words);
        }
        let (_, search_path) = environment()
            .find(|(name, _)| name == "PATH")
            .unwrap_or_default();
        let found = std::env::split_paths(&search_path)
            .map(|directory| directory.join(name))
            .find(|path| path.is_file() && access(path, AccessFlags::X_OK).is_ok());
        found
            .ok_or(Errno::ENOENT)?
            .with_nix_path(|path| execv(path, words))?
    })
}

/// Becomes `command`, with this process's id, environment, descriptors and signal dispositions. If
/// that fails, the status is the one that a shell would give.
fn become_command(
    command: &[OsString],
    exec: impl FnOnce(&CStr, &[CString]) -> nix::Result<Infallible>,
) -> ExitCode {
    let words = command
        .iter()
        .filter_map(|word| CString::new(word.as_encoded_bytes()).ok());
    let words: Vec<_> = words.collect();
    let Some(program) = words.first() else {
        return ExitCode::SUCCESS;
    };
    let Err(error) = exec(program, &words);
    log::error!(
        "cannot run {}: {}",
        quote(&program.to_string_lossy()),
        error.desc()
    );
    ExitCode::from(if error == Errno::ENOENT { 127 } else { 126 })
}

pub(crate) fn stderr_is_null() -> bool {
    fstat(std::io::stderr()).is_ok_and(|file| file.st_rdev == nix::libc::makedev(1, 3))
}

pub(crate) fn is_in_slurms_cgroup() -> bool {
    let cgroups = input_limits::read_file(Path::new("/proc/self/cgroup"), input_limits::PROC_FILE);
    let cgroups = String::from_utf8_lossy(cgroups.as_deref().unwrap_or_default());
    cgroups
        .lines()
        .any(|path| path.contains("slurm") && path.contains("/step_"))
}
