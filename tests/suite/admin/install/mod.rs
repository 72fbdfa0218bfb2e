//! The tests of `src/admin/install`.

mod daemons;
mod hooks;
