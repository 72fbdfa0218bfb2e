//! The ways in which a container engine reaches the hook. Each file reads from top to bottom.

mod arguments;
mod call;
mod check;
mod enroot;
mod enroot_rc;
mod finish;
mod oci_hook;
mod precreate;
mod prestart;
mod step;
mod wrapper;

pub(crate) use arguments::with_implied_verb;
pub(crate) use call::{Call, Route};
