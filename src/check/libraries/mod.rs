//! What each of a job's libraries will use. `copies` finds them, and `survey` has them asked. Each
//! library has two halves: `ask`, which runs on a thread and knows no device, and `tell`.

mod asker;
mod copies;
mod libfabric;
mod mpi;
mod nccl;
mod ports;
mod python;
mod survey;
mod ucx;
mod usage;

pub(crate) use asker::probe_here;
pub(crate) use nccl::{GidRule, NameList, NcclSettings};
pub(crate) use survey::{Effort, survey};
pub(crate) use usage::{Outcome, Reason, Usage, UsedPort};
