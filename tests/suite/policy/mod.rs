//! The tests of `src/start/policy`.

mod broken_file;
mod enforce;
mod file;
mod memlock;
mod site_default;
