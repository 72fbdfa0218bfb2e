//! `library`: whether the container has libibverbs, and a provider for each device.

mod answers;
mod files;
mod inquiry;
mod provider;

pub(crate) use answers::fault_of;
pub(crate) use files::{INSTALL_RDMA_CORE, LIBIBVERBS};
pub(crate) use inquiry::Libibverbs;
