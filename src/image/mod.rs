//! What a container's image holds of the verbs libraries. Nothing in it is executed or trusted:
//! what is read here can only refuse a start.

mod ld_cache;
mod loader;
mod root;

pub use loader::{Loader, SearchPath};
pub use root::has_node_like;
