//! Asking an engine's own program what it makes of a file.

use std::io::ErrorKind;
use std::process::Command;

use crate::phrase::quote_up_to;

pub(crate) enum Answer {
    /// PATH has no such program that can be run.
    Missing,
    /// With what it has printed.
    Yes(String),
    /// With the end of what it has said, quoted.
    No(String),
}

pub(crate) fn ask(command: &mut Command) -> Answer {
    match command.output() {
        Ok(output) if output.status.success() => {
            Answer::Yes(String::from_utf8_lossy(&output.stdout).into_owned())
        }
        Ok(output) => {
            let said = String::from_utf8_lossy(&output.stderr);
            let complaints = said.lines().filter(|line| !line.contains("level=warning"));
            Answer::No(quote_up_to(
                Vec::from_iter(complaints).join(" ").trim(),
                512,
            ))
        }
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::NotFound | ErrorKind::PermissionDenied
            ) =>
        {
            Answer::Missing
        }
        Err(error) => Answer::No(error.to_string()),
    }
}
