//! Docker and containerd have no hook directory, so `install` names the wrapper in their own
//! configuration.

mod containerd;
mod docker;
mod edits;
mod installer;
mod json_text;
mod kind;
mod launcher;
pub(crate) mod nvidia;
mod outcome;
mod toml_text;

pub(crate) use installer::Installer;
pub(crate) use kind::Daemon;
