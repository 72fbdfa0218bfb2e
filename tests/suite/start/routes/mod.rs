//! The tests of `src/start/routes`.

mod enroot;
mod enroot_user_mounts;
mod other_callers;
mod precreate;
mod prestart_and_finish;
mod real_enroot;
mod wrapper;
