//! containerd: the `BinaryName` of the CRI plugin's default runtime handler.

mod files;
mod install;
mod reading;
mod undo;
mod verdict;

pub(crate) use install::plan;
pub(crate) use undo::undo;
pub(crate) use verdict::{ensure_file_is_read, remark_on_uninstall, setting};
