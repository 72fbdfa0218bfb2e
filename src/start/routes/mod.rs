//! The ways in which a container engine reaches the hook. Each file reads from top to bottom.

mod call;
mod dispatch;
mod enroot;
mod enroot_rc;
mod finish;
mod invocation;
mod oci_hook;
mod precreate;
mod prestart;
mod workdir;
mod wrapper;
mod wrapper_later;

pub(crate) use call::{Call, Route, with_implied_verb};
