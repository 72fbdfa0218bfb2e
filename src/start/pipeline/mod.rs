//! The one sequence of every start. `asking` finds out whether there is a `Start` to serve, `serve`
//! has the steps that follow, and `decision` is the part of them that `plan` runs too.

pub(crate) mod asking;
mod container_so_far;
mod decision;
mod judging;
mod last_step;
mod log_lines;
mod recipients;
mod relay;
mod serve;
mod start;

pub(crate) use container_so_far::ContainerSoFar;
pub(crate) use decision::Decision;
pub(crate) use start::{Start, Task};
