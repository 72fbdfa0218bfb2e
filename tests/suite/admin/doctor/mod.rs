//! The tests of `src/admin/doctor`.

mod findings;
mod node_health;
mod slow;
mod starts;
