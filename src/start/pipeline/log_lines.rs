//! A decision as lines of a log.

use log::Level;

use super::decision::Decision;
use super::start::Task;
use crate::logging::Log;
use crate::phrase::{counted, quote_up_to};
use crate::start::decide::Outcome;
use crate::start::request::Origin;

const LONGEST_SELECTION: usize = 1024;

impl Decision<'_> {
    /// At the level `debug`: what became of each device, and why.
    pub(crate) fn log_rows(&self, log: &Log) {
        if !log.takes(Level::Debug) {
            return;
        }
        for row in &self.rows {
            let (label, outcome) = (row.device.label(), row.outcome.name());
            // `finish` selects nothing, so its rows have no term to quote.
            if row.term.is_some() || row.outcome == Outcome::NotSelected {
                log.debug(&format!("{label} is {outcome}: {row}"));
            } else {
                log.debug(&format!("{label} is {outcome}"));
            }
        }
    }

    /// At the level `info`: the one line of a start.
    pub(crate) fn log_start(&self, task: &Task, log: &Log) {
        if !log.takes(Level::Info) {
            return;
        }
        let (origin, selection) = match task {
            _ if task.origin() == Origin::Cdi => (Origin::Cdi, None),
            Task::Choose(request) => (request.origin, Some(&request.selection)),
            // Precreate and the wrapper have logged their start already.
            Task::Verify(_) => return,
        };
        let mut line = "request".to_owned();
        if let Some(selection) = selection {
            line += &format!(
                " {}",
                quote_up_to(&selection.to_string(), LONGEST_SELECTION)
            );
        }
        let given = self.given();
        line += &format!(" from {origin}; given {}", counted(given.len(), "device"));
        if !given.is_empty() {
            line += &format!(": {}", given.join(","));
        }
        log.info(&line);
    }
}
