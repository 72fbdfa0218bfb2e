//! rdma-hook gives a container exactly the RDMA devices it asked for. `docs/architecture.md` is the
//! map, and each file of `start/routes` is a place to start reading.
//!
//! What is public here is for the project's own programs, tests and fuzzers. **It is not among the
//! project's promises,** and can change in any release.
#![deny(unreachable_pub)]
#![cfg_attr(
    not(feature = "nri"),
    allow(
        dead_code,
        unused_imports,
        reason = "the commands share the start path's code"
    )
)]

#[cfg(feature = "admin")]
mod admin;
mod check;
mod cli;
mod container_path;
mod exec;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod host;
mod input_limits;
mod logging;
#[cfg(test)]
#[cfg(feature = "admin")]
mod manual_tables;
#[cfg(feature = "nri")]
pub mod nri;
mod output;
mod phrase;
mod policy;
mod process;
mod program;
#[cfg(test)]
#[cfg(feature = "admin")]
mod property_tests;
mod selection;
mod start;
mod sys;
mod toml_file;
mod variables;
mod vocabulary;

#[cfg(feature = "admin")]
pub use admin::plan::plan_for_oci_config;
pub use cli::Cli;
pub use program::{run, run_in_container, start_up};
