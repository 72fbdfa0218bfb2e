//! The tests of `src/start/apply`.

mod hostile_image;
