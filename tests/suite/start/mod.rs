//! The tests of `src/start`.

mod apply;
mod check;
mod decide;
mod host;
mod limits;
mod pipeline;
mod policy;
mod request;
mod routes;
mod selection;
