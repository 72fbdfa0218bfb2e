//! The tests of `src/start/pipeline`.

mod log;
mod plan_agrees;
