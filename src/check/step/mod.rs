//! The last step of a start: the judge, run in the container with the orders that the hook has left.

mod guard;
mod orders;
mod run;

pub(crate) use orders::{
    AS_START_HOOK, BEFORE_COMMAND, CHANNEL, ORDERS_FILE, Orders, STEP_DIRECTORY, STEP_PROGRAM,
};
pub(crate) use run::run;
