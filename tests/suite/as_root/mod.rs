//! Real device numbers, real cgroups and the real runc, on replayed hosts. `tests/run` turns these
//! on.

mod faults;
mod grants;
mod runc;
mod syscalls;
