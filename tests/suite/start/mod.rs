//! The tests of `src/start`.

mod apply;
mod decide;
mod limits;
mod pipeline;
mod request;
mod routes;
