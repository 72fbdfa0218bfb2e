//! What runtimes hand to the hook.

pub mod enroot;
pub mod environment_file;
pub mod oci_config;
pub mod oci_state;
pub mod runtime_args;

use std::os::unix::ffi::OsStrExt;

use crate::request::Variables;

/// Lays the process's own environment over `variables`. No OCI route may do this: there only the config counts.
#[expect(
    clippy::disallowed_methods,
    reason = "the one place that takes a request from the hook's environment"
)]
pub fn with_own_environment(mut variables: Variables) -> Variables {
    for (name, value) in std::env::vars_os() {
        variables.set(name.as_bytes(), value.as_bytes());
    }
    variables
}

/// Whether this process is root in the initial user namespace, as a rootless runtime's hook is not.
pub fn is_real_root() -> bool {
    nix::unistd::geteuid().is_root() && uid_map() == ["0", "0", "4294967295"]
}

fn uid_map() -> Vec<String> {
    let map = std::fs::read_to_string("/proc/self/uid_map");
    // A kernel without user namespaces has no such file.
    map.as_deref()
        .unwrap_or("0 0 4294967295")
        .split_whitespace()
        .map(str::to_owned)
        .collect()
}
