//! The tests of `src/start/check`.

mod command;
mod findings;
mod gpudirect;
mod last_step;
mod library;
mod refusals;
mod requirements;
mod settings;
