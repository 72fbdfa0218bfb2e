//! Where results go: stdout, or a file that is replaced in one step.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// A reader that has gone, as `head` does, is no error.
pub(crate) fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(bytes.as_ref())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write to stdout"),
    }
}

pub(crate) fn print_or_write(path: Option<&Path>, text: &str) -> Result<()> {
    let Some(path) = path else { return print(text) };
    let is_replaceable = fs::metadata(path).map_or(true, |existing| existing.is_file());
    ensure!(
        is_replaceable,
        "{} is not a regular file; name one, or leave out --output for stdout",
        path.display()
    );
    if path.is_symlink() {
        let target = path
            .canonicalize()
            .with_context(|| format!("{} is a link to nothing", path.display()))?;
        return replace(&target, text.as_bytes(), None);
    }
    make_directory(directory_of(path))?;
    replace(path, text.as_bytes(), None)
}

/// Makes what is missing of a directory that every user's containers need, whatever the umask.
pub(crate) fn make_directory(path: &Path) -> Result<()> {
    let umask = nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));
    let made = fs::create_dir_all(path);
    nix::sys::stat::umask(umask);
    made.with_context(|| format!("cannot make the directory {}", path.display()))
}

/// Readers see the old content or the new, never a part. Without `mode`, a file keeps its mode and
/// owner.
pub(crate) fn replace(path: &Path, bytes: &[u8], mode: Option<u32>) -> Result<()> {
    replace_with(path, bytes, mode, |_| Ok(()))
}

/// `finish` gets the new file before it takes the old one's place.
pub(crate) fn replace_with(
    path: &Path,
    bytes: &[u8],
    mode: Option<u32>,
    finish: impl FnOnce(&File) -> io::Result<()>,
) -> Result<()> {
    write_and_rename(path, bytes, mode, finish)
        .with_context(|| format!("cannot write {}", path.display()))
}

fn write_and_rename(
    path: &Path,
    bytes: &[u8],
    mode: Option<u32>,
    finish: impl FnOnce(&File) -> io::Result<()>,
) -> io::Result<()> {
    // Node Feature Discovery passes over dot files, and CDI and the hook directories pass over
    // this ending.
    let mut file = tempfile::Builder::new()
        .prefix(".rdma-hook")
        .suffix(".tmp")
        .tempfile_in(directory_of(path))?;
    file.write_all(bytes)?;
    let mode = match (mode, fs::metadata(path)) {
        (Some(mode), _) => mode,
        (None, Ok(existing)) => {
            // Only root can give a file away, and only root needs to.
            let _ = fchown(file.as_file(), Some(existing.uid()), Some(existing.gid()));
            existing.mode() & 0o777
        }
        (None, Err(_)) => 0o644,
    };
    file.as_file()
        .set_permissions(Permissions::from_mode(mode))?;
    finish(file.as_file())?;
    file.as_file().sync_data()?;
    file.persist(path)?;
    Ok(())
}

/// Indented, and ending in a newline.
pub(crate) fn json(value: &impl serde::Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

fn directory_of(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}
