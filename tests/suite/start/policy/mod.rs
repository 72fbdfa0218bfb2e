//! The tests of `src/start/policy`.

mod file;
mod memlock;
mod site_default;
