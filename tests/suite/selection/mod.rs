//! The tests of `src/start/selection`.

mod as_people_write_it;
mod language;
