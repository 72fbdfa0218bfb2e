//! A decision as lines of a log.

use super::{Decision, Origin, Outcome};
use crate::logging::{Level, Log};
use crate::phrase::{counted, quote_up_to};
use crate::selection::Selection;

const LONGEST_SELECTION: usize = 1024;

impl Decision<'_> {
    /// At the level `debug`: what became of each device, and why.
    pub fn log_rows(&self, log: &Log) {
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

    /// At the level `info`: the one line of a start. CDI has no selection.
    pub fn log_start(&self, origin: Origin, selection: Option<&Selection>, log: &Log) {
        if !log.takes(Level::Info) {
            return;
        }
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
