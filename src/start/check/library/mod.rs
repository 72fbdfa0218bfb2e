//! `library`: whether the container has libibverbs, and a provider for each device.

mod ld_cache;
mod loader;
mod missing;
mod provider;

pub(crate) use missing::missing_libraries;
