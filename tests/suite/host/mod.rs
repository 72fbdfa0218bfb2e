//! The tests of `src/start/host`.

mod machines;
