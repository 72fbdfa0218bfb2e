//! All that can run as a container starts, often as root beside an untrusted image. It builds without
//! the features `admin` and `nri`, and imports nothing from the rest of the crate.
//!
//! Start reading at a file of `routes`, and go on to `pipeline`. `docs/architecture.md` has the order
//! in which the modules may import each other.

pub(crate) mod apply;
pub(crate) mod check;
pub(crate) mod decide;
pub(crate) mod oci;
pub(crate) mod pipeline;
pub(crate) mod request;
pub(crate) mod routes;
pub(crate) mod view;
