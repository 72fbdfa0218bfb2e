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
mod cdi;
mod config_edits;
mod docs;
mod doctor;
mod enroot;
mod hostile_image;
mod hosts;
mod install;
mod labels;
mod oci;
mod policy;
mod real_enroot;
mod reports;
mod selection;
mod snapshot;
mod stored;
mod support;
mod try_out;
mod wrapper;
