//! The tests of `src/start/decide`.

mod no_device;
