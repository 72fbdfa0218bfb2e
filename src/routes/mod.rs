//! The ways in which a container engine reaches the hook. Each file reads from top to bottom.

mod asking;
pub mod cdi;
pub mod enroot;
pub mod finish;
mod oci_hook;
pub mod precreate;
pub mod prestart;
pub mod wrapper;
