//! The formats of the container world: a hook's state, a config, a CDI spec, a runtime's arguments.
//!
//! A config is never parsed into types as a whole. One unknown capability would fail that, and
//! writing it back would lose the fields that we do not know.

mod annotations;
mod config;
mod edit;
mod hooks;
mod json;
pub(crate) mod later_calls;
mod lossless_text;
mod process;
mod runc_arguments;
mod state;

pub(crate) use config::{Config, node_name};
pub(crate) use edit::{apply_edits, undo_edits, without_answers};
pub(crate) use hooks::PLUGINS_SOCKET;
pub(crate) use process::{RLIMIT_MEMLOCK, variables};
pub(crate) use runc_arguments::{LaterCall, RuncArguments};
pub(crate) use state::{STAGES, State};
