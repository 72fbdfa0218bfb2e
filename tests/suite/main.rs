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
mod docs;
mod images;
mod imports;
mod nri;
mod start;
mod stored;
mod support;
