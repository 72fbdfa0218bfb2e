//! Replacing this process with the job's command.

use std::convert::Infallible;
use std::ffi::{CStr, CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitCode;

use nix::NixPath;
use nix::errno::Errno;
use nix::unistd::{AccessFlags, access, execv, execvp};

use crate::phrase::quote;
use crate::process;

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
        let search_path = process::variable("PATH").unwrap_or_default();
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
