//! The tests of `src/start/policy`.

mod broken_file;
mod enforce;
mod file;
mod memlock;
mod privileged_pods;
mod site_default;
