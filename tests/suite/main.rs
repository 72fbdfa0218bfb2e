//! The binary as its users meet it, on replayed hosts. `docs/testing.md` says what runs where.
#![allow(
    clippy::unwrap_used,
    clippy::indexing_slicing,
    clippy::panic,
    reason = "a test fails by panicking"
)]

mod admin;
mod as_root;
mod chart;
mod check;
mod docs;
mod host;
mod images;
mod imports;
mod nri;
mod policy;
mod selection;
mod start;
mod stored;
mod support;
