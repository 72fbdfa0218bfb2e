//! containerd: the `BinaryName` of the CRI plugin's default runtime handler.

mod files;
mod install;
mod refusals;
mod settings;
mod status;
mod undo;

pub(crate) use install::plan;
pub(crate) use refusals::ensure_file_is_read;
pub(crate) use status::status;
pub(crate) use undo::{remark_on_uninstall, undo};
