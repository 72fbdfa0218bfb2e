//! The tests of `src/start/check`.

mod library;
mod requirements;
