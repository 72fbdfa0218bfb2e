//! PCI functions.

pub(crate) mod config_space;
mod function;
mod links;
pub(crate) mod vpd;
mod wiring;
mod wiring_reader;

pub(crate) use function::{Family, Function, Kind, MELLANOX};
pub(crate) use links::below_devices;
pub(crate) use wiring::{PcieLink, Wiring};
