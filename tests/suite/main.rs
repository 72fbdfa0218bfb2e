//! The binary as its users meet it, on replayed hosts. `docs/testing.md` says what runs where.
#![allow(
    clippy::unwrap_used,
    clippy::indexing_slicing,
    clippy::panic,
    reason = "a test fails by panicking"
)]

mod agreement;
mod as_root;
mod bad_input;
mod callers;
mod cdi;
mod config_edits;
mod daemons;
mod docs;
mod doctor;
mod enroot;
mod gpus;
mod health;
mod hostile_image;
mod hosts;
mod install;
mod labels;
mod library;
mod memlock;
mod nri;
mod oci;
mod policy;
mod real_enroot;
mod record;
mod reports;
mod require;
mod selection;
mod site_default;
mod snapshot;
mod stored;
mod support;
mod topology;
mod try_out;
mod typing;
mod user_mounts;
mod wrapper;
