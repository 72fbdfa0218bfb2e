//! `library`: whether the container has libibverbs, and a provider for each device.

mod by_asking;
mod by_files;
mod ld_cache;
mod loader;
mod provider;

pub(crate) use by_asking::Asked;
pub(crate) use by_files::{missing_files, no_library};
pub(crate) use loader::Loader;
