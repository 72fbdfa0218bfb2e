//! What `choose` and `verify` come to.

use std::collections::BTreeMap;

use super::problem::Problem;
use super::row::Row;
use crate::check::Failure;
use crate::host::PciAddress;
use crate::selection::Tie;

/// Which devices a container is to have. Whether they will work in it is not judged yet.
pub(crate) struct Selected<'a> {
    /// One for each device, in index order.
    pub rows: Vec<Row<'a>>,
    pub problems: Vec<Problem>,
    /// Why there is no device, if that fails the word `device`.
    pub no_device: Option<Failure>,
    /// For the index of a device that `near=` has chosen, what it is nearest to.
    pub near: BTreeMap<usize, BTreeMap<PciAddress, Tie>>,
}
