//! Whether RDMA devices will work for a job. `verdict` is the one judge, and each word has a file.
//! `command` and `step` call it where the job runs. A hook that can leave no step calls it too.

mod active;
mod command;
mod facts;
mod failure;
mod findings;
mod gid;
pub(crate) mod gpudirect;
mod here;
mod image;
mod libibverbs;
mod libraries;
mod memlock;
mod needed;
mod nodes;
mod omni_path;
pub(crate) mod peers;
mod probe;
mod report;
mod selected;
mod settings;
pub(crate) mod step;
mod traffic;
mod verdict;

pub(crate) use command::CheckArgs;
pub(crate) use facts::{Facts, Launcher, Named, Witness};
pub(crate) use failure::{Culprit, Failure};
pub(crate) use findings::{Findings, WordOutcome};
pub(crate) use gid::common_gid_index;
pub(crate) use gpudirect::GpuDirect;
pub(crate) use here::ONLY_NVSWITCH_MANAGEMENT;
pub(crate) use memlock::ENOUGH_MEMLOCK;
pub(crate) use nodes::error_on_opening;
pub(crate) use omni_path::missing_omni_path_node;
pub(crate) use verdict::Verdict;
