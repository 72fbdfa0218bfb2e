//! rdma-hook gives a container exactly the RDMA devices it asked for. `docs/architecture.md` is the
//! map, and each file of [`routes`] is a place to start reading.
//!
//! This library exists for the project's own programs, tests and fuzzers. **Its API is not among
//! the project's promises,** and can change in any release.

// A module imports only from the groups below its own. The last group is plumbing for all.

pub mod nri;
pub mod program;

pub mod admin;
pub mod routes;

pub mod apply;
pub mod cli;
pub mod policy_file;

pub mod oci;

pub mod decide;

pub mod selection;

pub mod host;
pub mod image;

pub mod limits;
pub mod logging;
pub mod output;
pub mod phrase;
pub mod process;
mod sys;
