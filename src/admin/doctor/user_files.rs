//! Whether a job's user can reach the policy and its log. Under enroot and rootless podman the hook
//! runs as that user.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::check::Check;
use super::finding::Finding;
use crate::policy::{POLICY_FILE, Policy};

const READ: u32 = 0o4;
const WRITE: u32 = 0o2;
const SEARCH: u32 = 0o1;

/// Where no hook is known to run as a user, a file that only root can reach gets a note.
pub(crate) fn check(policy: &Policy, serves_enroot: bool) -> Vec<Finding> {
    let closed_policy = closed_policy().map(|it| it.note_if(!serves_enroot));
    let log_file = policy.log_file.as_deref();
    let closed_log = log_file.and_then(|path| closed_log(path, serves_enroot));
    closed_policy.into_iter().chain(closed_log).collect()
}

fn closed_policy() -> Option<Finding> {
    let path = Path::new(POLICY_FILE);
    let closed = first_closed(path, &path.metadata().ok()?, READ)?;
    Some(Check::PolicyMode.finding(
        format!(
            "a job's user cannot read the policy, because of the mode of {}",
            closed.display()
        ),
        format!("run `chmod a+rX {}`", closed.display()),
    ))
}

fn closed_log(path: &Path, serves_enroot: bool) -> Option<Finding> {
    let (cause, root_can_write) = match path.symlink_metadata() {
        Ok(file) if file.is_symlink() || file.is_dir() => {
            ("it is a link or a directory".to_owned(), false)
        }
        Ok(file) => {
            let closed = first_closed(path, &file, WRITE)?.display();
            (format!("the mode of {closed} keeps them out"), true)
        }
        Err(_) if path.parent().is_some_and(Path::is_dir) => (
            "it does not exist, and would be made for its first writer alone".to_owned(),
            true,
        ),
        Err(_) => ("its directory is missing or closed".to_owned(), false),
    };
    let path = path.display();
    let finding = Check::LogFile.finding(
        format!("a job's user could not write the log_file {path}: {cause}"),
        format!("make it with `install -D -m 622 /dev/null {path}`, or use syslog alone"),
    );
    Some(finding.note_if(root_can_write && !serves_enroot))
}

/// The file itself or a directory above it, if that denies ordinary users.
fn first_closed<'a>(path: &'a Path, file: &Metadata, access: u32) -> Option<&'a Path> {
    if !is_open(file, access) {
        return Some(path);
    }
    let mut directories = path.ancestors().skip(1);
    directories.find(|directory| directory.metadata().is_ok_and(|it| !is_open(&it, SEARCH)))
}

/// A group other than root's is taken to be the jobs' own.
fn is_open(file: &Metadata, access: u32) -> bool {
    file.mode() & access != 0 || (file.gid() != 0 && file.mode() & (access << 3) != 0)
}
