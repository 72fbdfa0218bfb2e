//! The tests of `src/start/request`.

mod gpus;
