//! What looking at a daemon's files comes to: for `install`, and for `doctor`.

use std::path::PathBuf;

use super::edits::Change;

/// What an install is to write, and what else to tell.
#[derive(Default)]
pub(crate) struct InstallPlan {
    /// The script that the configuration is to name, if it takes one.
    pub launcher: Option<Change>,
    /// One file, with its new text. `None` if the files are right as they are.
    pub edit: Option<(PathBuf, String)>,
    pub remarks: Vec<String>,
}

/// What a daemon's configuration says of the wrapper, as the daemon will read it.
#[derive(Default)]
pub(crate) struct WrapperStatus {
    /// The program that it runs, if that is the wrapper.
    pub wrapper: Option<String>,
    /// NVIDIA's runtime, if that is the default.
    pub nvidia: Option<String>,
    /// Why a setting of ours does not do what its writer meant.
    pub fault: Option<String>,
}
