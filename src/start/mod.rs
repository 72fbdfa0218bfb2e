//! All that can run as a container starts, often as root beside an untrusted image. It builds without
//! the features `admin` and `nri`, and imports nothing from the rest of the crate.
//!
//! Start reading at a file of `routes`, and go on to `pipeline`. `docs/architecture.md` has the order
//! in which the modules may import each other.

pub(crate) mod apply;
pub(crate) mod check;
pub(crate) mod container_path;
pub(crate) mod decide;
pub(crate) mod host;
pub(crate) mod limits;
pub(crate) mod logging;
pub(crate) mod oci;
pub(crate) mod output;
pub(crate) mod phrase;
pub(crate) mod pipeline;
pub(crate) mod policy;
pub(crate) mod process;
pub(crate) mod request;
pub(crate) mod routes;
pub(crate) mod selection;
mod sys;
pub(crate) mod toml_file;
pub(crate) mod view;
pub(crate) mod vocabulary;
