//! The container's files, as its own programs will find them.

mod files;
mod ld_cache;
mod loader;
mod search_path;

pub(crate) use files::ImageFiles;
pub(crate) use loader::Loader;
pub(crate) use search_path::{SYSTEM_PREFIXES, directories_in, own_prefixes};
