//! `settings`: the job's own variables do not defeat RDMA.

mod faults;
mod nccl;
mod ports;
mod ucx;

pub(crate) use faults::Settings;
