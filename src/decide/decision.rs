//! The whole answer for one container.

use anyhow::{Result, bail};

use super::{Problem, ProblemKind, Row, View};
use crate::phrase::joined;

#[derive(Debug)]
pub struct Decision<'a> {
    /// One for each device, in index order.
    pub rows: Vec<Row<'a>>,
    pub view: View<'a>,
    pub problems: Vec<Problem>,
}

impl Decision<'_> {
    /// The names of the devices that the container is given.
    pub fn given(&self) -> Vec<String> {
        let given = self.rows.iter().filter(|row| row.outcome.is_given());
        given
            .filter_map(|row| row.device.name())
            .map(str::to_owned)
            .collect()
    }

    /// The first reason why the container must not start.
    pub fn refusal(&self) -> Option<&Problem> {
        self.problems
            .iter()
            .find(|problem| problem.kind.is_refusal())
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
