//! The ways in which a container engine reaches the hook. Each file reads from top to bottom.

mod arguments;
mod call;
mod enroot;
mod finish;
mod oci_hook;
mod precreate;
mod prestart;
mod wrapper;

pub(crate) use arguments::with_implied_verb;
pub(crate) use call::{Call, Route};
