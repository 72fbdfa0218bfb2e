//! The tests of `src/check`.

mod command;
mod findings;
mod gpudirect;
mod last_step;
mod libraries;
mod library;
mod needed;
mod peers;
mod refusals;
mod requirements;
mod settings;
