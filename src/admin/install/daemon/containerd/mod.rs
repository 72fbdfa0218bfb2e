//! containerd: the `BinaryName` of the CRI plugin's default runtime handler.

mod files;
mod install;
mod reading;
mod refusals;
mod undo;
mod verdict;

pub(crate) use install::plan;
pub(crate) use refusals::ensure_file_is_read;
pub(crate) use undo::{remark_on_uninstall, undo};
pub(crate) use verdict::setting;
