//! `library`: whether the container has libibverbs, and a provider for each device.

mod answers;
mod files;
mod inquiry;
mod ld_cache;
mod provider;

pub(crate) use files::LibraryFiles;
pub(crate) use inquiry::Library;
