//! The formats of the container world: a hook's state, a config, a CDI spec, a runtime's arguments.
//!
//! A config is never parsed into types as a whole. One unknown capability would fail that, and
//! writing it back would lose the fields that we do not know.

mod annotations;
pub mod cdi;
mod config;
mod edit;
mod json;
mod process;
mod runtime_args;
mod stand_ins;
mod state;

pub use config::Config;
pub use edit::{apply_edits, undo_edits};
pub use process::{RLIMIT_MEMLOCK, variables};
pub use runtime_args::RuntimeArgs;
pub use state::{STAGES, State};
