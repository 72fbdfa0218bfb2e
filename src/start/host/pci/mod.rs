//! PCI functions.

mod function;
mod links;
pub(crate) mod vpd;

pub(crate) use function::{Family, Function, Kind, MELLANOX};
pub(crate) use links::below_devices;
