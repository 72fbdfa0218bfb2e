//! The tests of `src/start/request`.

mod defaults;
mod gpus;
