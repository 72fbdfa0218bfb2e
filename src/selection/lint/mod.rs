//! Errors and warnings for terms that do not fit the host, with what to write instead.

mod advice;
mod doubts;
mod missing;

pub(crate) use doubts::doubts_about;
pub(crate) use missing::check_exists;
