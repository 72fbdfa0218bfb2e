//! What this process is: its program, its user and its environment.

use std::ffi::OsString;
use std::os::fd::RawFd;
use std::path::Path;

use anyhow::{Context, Result};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use nix::sys::stat::{fstat, stat};
use nix::unistd::{Gid, Uid, geteuid, getgroups, gethostname, setfsgid, setfsuid, setgroups};
use serde::{Deserialize, Serialize};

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

pub(crate) fn variable(name: &str) -> Option<OsString> {
    environment().find_map(|(key, value)| (key == name).then_some(value))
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
    let map = input_limits::read_lossy("/proc/self/uid_map", input_limits::PROC_FILE);
    map.is_some_and(|map| map.split_whitespace().eq(["0", "0", "1"]))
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
pub(crate) fn lockable_memory() -> Result<Rlimit, &'static str> {
    const CAP_IPC_LOCK: u32 = 14;
    let limit = memlock_limit().ok_or("the limit cannot be read")?;
    let is_lifted = limit != Rlimit::NONE && has_capability(CAP_IPC_LOCK);
    Ok(if is_lifted { Rlimit::NONE } else { limit })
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

pub(crate) fn stderr_is_null() -> bool {
    fstat(std::io::stderr()).is_ok_and(|file| file.st_rdev == nix::libc::makedev(1, 3))
}

pub(crate) fn is_in_pod() -> bool {
    variable("KUBERNETES_SERVICE_HOST").is_some()
}

pub(crate) fn is_in_slurms_cgroup() -> bool {
    input_limits::read_lossy("/proc/self/cgroup", input_limits::PROC_FILE)
        .unwrap_or_default()
        .lines()
        .any(|path| path.contains("slurm") && path.contains("/step_"))
}
