//! The tests of `src/start/check`.

mod command;
mod gpudirect;
mod last_step;
mod library;
mod requirements;
mod settings;
