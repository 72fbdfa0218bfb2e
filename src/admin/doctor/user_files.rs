//! Whether a job's user can reach the policy and its log. Under enroot and rootless podman the hook
//! runs as that user.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::finding::Severity::{Note, Warning};
use super::finding::{Finding, Severity};
use crate::policy::{POLICY_FILE, Policy};

const READ: u32 = 0o4;
const WRITE: u32 = 0o2;
const SEARCH: u32 = 0o1;

/// Where no hook is known to run as a user, a file that only root can reach gets a note.
pub(crate) fn check(policy: &Policy, serves_enroot: bool) -> Vec<Finding> {
    let severity = if serves_enroot { Warning } else { Note };
    let mut findings = Vec::from_iter(closed_policy(severity));
    if let Some(path) = &policy.log_file {
        findings.extend(closed_log(path, severity));
    }
    findings
}

fn closed_policy(severity: Severity) -> Option<Finding> {
    let path = Path::new(POLICY_FILE);
    let closed = first_closed(path, &path.metadata().ok()?, READ)?;
    Some(severity.finding(
        "policy-mode",
        format!(
            "a job's user cannot read the policy, because of the mode of {}",
            closed.display()
        ),
        format!("run `chmod a+rX {}`", closed.display()),
    ))
}

fn closed_log(path: &Path, severity: Severity) -> Option<Finding> {
    let shown = path.display();
    let (severity, cause) = match path.symlink_metadata() {
        Ok(file) if file.is_symlink() || file.is_dir() => {
            (Warning, "it is a link or a directory".to_owned())
        }
        Ok(file) => {
            let closed = first_closed(path, &file, WRITE)?;
            (
                severity,
                format!("the mode of {} keeps them out", closed.display()),
            )
        }
        Err(_) if path.parent().is_some_and(Path::is_dir) => (
            severity,
            "it does not exist, and would be made for its first writer alone".to_owned(),
        ),
        Err(_) => (Warning, "its directory is missing or closed".to_owned()),
    };
    Some(severity.finding(
        "log-file",
        format!("a job's user could not write the log_file {shown}: {cause}"),
        format!("make it with `install -D -m 622 /dev/null {shown}`, or use syslog alone"),
    ))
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
