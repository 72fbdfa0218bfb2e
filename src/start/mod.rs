//! What gives a container its devices as it starts, often as root beside an untrusted image. It
//! builds without the features `admin` and `nri`.
//!
//! Start reading at a file of `routes`, and go on to `pipeline`. `docs/architecture.md` has the order
//! in which the modules may import each other.

pub(crate) mod apply;
pub(crate) mod decide;
pub(crate) mod oci;
pub(crate) mod pipeline;
pub(crate) mod request;
pub(crate) mod routes;
pub(crate) mod view;
