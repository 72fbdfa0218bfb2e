//! The one sequence of every start. `asking` finds out whether there is a `Start` to serve, `serve`
//! has the steps that follow, and `decision` is the part of them that `plan` runs too.

pub(crate) mod asking;
mod decision;
mod judging;
mod last_step;
mod log_lines;
mod recipients;
mod relay;
mod serve;
mod start;
mod vantage;

pub(crate) use decision::Decision;
pub(crate) use start::{Start, Task};
pub(crate) use vantage::Vantage;
