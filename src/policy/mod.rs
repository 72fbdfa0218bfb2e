//! The administrator's policy, `/etc/rdma-hook/config.toml`.

mod choices;
mod file;
mod keys;
mod memlock;
mod parse;
mod requirement;
mod salvage;
mod tables;
mod values;

pub(crate) use choices::{Enforce, Grant, Management, OnUnavailable, WrappedProgram};
pub(crate) use file::{LoadedPolicy, POLICY_FILE, PolicyFault};
pub(crate) use keys::Policy;
pub(crate) use memlock::UNLIMITED;
pub(crate) use requirement::{Requirement, Requirements};
pub(crate) use salvage::HasDefault;
#[cfg(feature = "fuzz")]
pub(crate) use salvage::has_default;
pub(crate) use tables::Expectation;
