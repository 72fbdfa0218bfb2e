//! The line on a terminal that says who is awaited.

use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_secs(1);
const CLEAR: &str = "\r\x1b[K";

/// It is gone from the terminal once it is dropped.
pub(crate) struct WaitingLine {
    /// `None` if stderr is no terminal.
    next_turn: Option<Instant>,
    is_shown: bool,
}

impl WaitingLine {
    pub(crate) fn new() -> Self {
        Self {
            next_turn: stderr().is_terminal().then(|| Instant::now() + INTERVAL),
            is_shown: false,
        }
    }

    pub(crate) fn show(&mut self, awaited: impl FnOnce() -> String) {
        if self.next_turn.is_some_and(|it| it <= Instant::now()) {
            let _ = write!(stderr(), "{CLEAR}waiting for {}", awaited());
            (self.next_turn, self.is_shown) = (Some(Instant::now() + INTERVAL), true);
        }
    }
}

impl Drop for WaitingLine {
    fn drop(&mut self) {
        if self.is_shown {
            let _ = write!(stderr(), "{CLEAR}");
        }
    }
}
