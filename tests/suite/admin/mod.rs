//! The tests of `src/admin`.

mod cdi;
mod compare;
mod doctor;
mod front_door;
mod init;
mod install;
mod labels;
mod list_and_plan;
mod snapshot;
mod topology;
mod try_out;
