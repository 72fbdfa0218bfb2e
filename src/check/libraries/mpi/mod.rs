//! MPI. Open MPI and Intel MPI can be judged. Any other is named, and is unknown.

mod find;
mod intel;
mod open_mpi;
mod parameters;
mod tell;

pub(super) use find::Mpi;
pub(super) use tell::{ask, tell};
