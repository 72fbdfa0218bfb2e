//! The whole answer for one container.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use super::{GID_INDEX, GIVEN_DEVICES, Problem, ProblemKind, Row, View};
use crate::host::{Device, PciAddress};
use crate::phrase::joined;
use crate::selection::Tie;

#[derive(Debug)]
pub struct Decision<'a> {
    /// One for each device, in index order.
    pub rows: Vec<Row<'a>>,
    pub view: View<'a>,
    pub problems: Vec<Problem>,
    /// The best GID index, if `gid` is required and the RoCE devices given agree on it.
    pub gid_index: Option<u32>,
    /// For the index of a device that `near=` has chosen, what it is nearest to.
    pub near: BTreeMap<usize, BTreeMap<PciAddress, Tie>>,
}

impl<'a> Decision<'a> {
    pub(super) fn new(rows: Vec<Row<'a>>, view: View<'a>, problems: Vec<Problem>) -> Self {
        Self {
            rows,
            view,
            problems,
            gid_index: None,
            near: BTreeMap::new(),
        }
    }

    pub fn given_devices(&self) -> Vec<&'a Device> {
        let given = self.rows.iter().filter(|row| row.outcome.is_given());
        given.map(|row| row.device).collect()
    }

    /// The names of the devices that the container is given.
    pub fn given(&self) -> Vec<String> {
        let names = self.given_devices().into_iter().filter_map(Device::name);
        names.map(str::to_owned).collect()
    }

    /// The variables that tell the container what it has.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let mut variables = vec![(GIVEN_DEVICES, self.given().join(","))];
        variables.extend(self.gid_index.map(|index| (GID_INDEX, index.to_string())));
        variables
    }

    /// Why the container must not start. Every requirement that fails is in it, so that they need
    /// not be found one start at a time.
    pub fn refusal(&self) -> Option<Problem> {
        let mut refusals = self
            .problems
            .iter()
            .filter(|problem| problem.kind.is_refusal());
        let mut refusal = refusals.next()?.clone();
        for other in refusals.filter(|problem| problem.kind == ProblemKind::NotReady) {
            refusal.message += &format!(". Also, {}", other.message);
        }
        Some(refusal)
    }

    /// Turns a refusal into the error with which a hook stops the start.
    pub fn ensure_accepted(&self) -> Result<()> {
        match self.refusal() {
            None => Ok(()),
            Some(Problem {
                kind: ProblemKind::TooFew,
                message,
            }) => {
                bail!("{message}; see `rdma-hook plan` and `rdma-hook doctor`")
            }
            Some(refusal) => bail!("{}", refusal.message),
        }
    }

    /// All the warnings as one line, so that a start leaves at most one in a log.
    pub fn warning(&self) -> Option<String> {
        let warnings = self
            .problems
            .iter()
            .filter(|problem| !problem.kind.is_refusal());
        let line = joined(warnings.map(|problem| &problem.message), "; ");
        (!line.is_empty()).then_some(line)
    }
}
