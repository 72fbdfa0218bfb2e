//! What `check` prints. `docs/reference.md` documents the JSON; its fields are a promise.

use std::collections::BTreeSet;

use serde::Serialize;

use super::failure::Culprit;
use super::gid::best_port;
use super::libraries::{Outcome, Usage, UsedPort};
use super::verdict::Verdict;
use crate::host::{Device, Port};
use crate::phrase::{joined, printable};
use crate::policy::Requirement;
use crate::process;

#[derive(Serialize)]
pub(crate) struct Report {
    pub ok: bool,
    pub host: String,
    words: BTreeSet<Requirement>,
    /// Those of them that neither hold nor fail.
    not_judged: BTreeSet<Requirement>,
    devices: Vec<DeviceLine>,
    libraries: Vec<LibraryLine>,
    pub failures: Vec<FailureLine>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
struct DeviceLine {
    name: String,
    address: String,
    /// Its port, and what it has been seen to do.
    facts: Vec<String>,
}

#[derive(Serialize)]
struct LibraryLine {
    name: String,
    version: Option<String>,
    path: Option<String>,
    transport: &'static str,
    reason: String,
    ports: Vec<UsedPort>,
}

#[derive(Serialize)]
pub(crate) struct FailureLine {
    pub word: Requirement,
    pub blame: Culprit,
    pub message: String,
}

impl Report {
    pub(crate) fn of(
        words: BTreeSet<Requirement>,
        devices: &[&Device],
        mut verdict: Verdict,
        more_warnings: Vec<String>,
    ) -> Self {
        let mut warnings = Vec::from_iter(verdict.warnings.drain(..).map(|(_, text)| text));
        warnings.extend(verdict.what_is_not_judged());
        warnings.extend(more_warnings);
        let line_of = |device: &&Device| {
            let mut facts = Vec::from_iter(best_port(device).map(port_text));
            facts.extend(verdict.proofs.remove(&device.index).unwrap_or_default());
            DeviceLine {
                name: device.name().unwrap_or_default().to_owned(),
                address: device.function.address().to_owned(),
                facts,
            }
        };
        let devices = devices.iter().map(line_of).collect();
        let failures = verdict
            .failures
            .into_iter()
            .map(|(word, failure)| FailureLine {
                word,
                blame: failure.culprit,
                message: failure.message,
            });
        let failures = Vec::from_iter(failures);
        Self {
            ok: failures.is_empty(),
            host: process::host_name().unwrap_or_default(),
            words,
            not_judged: verdict.unjudged.into_keys().collect(),
            devices,
            libraries: verdict.libraries.into_iter().map(LibraryLine::of).collect(),
            failures,
            warnings,
        }
    }

    pub(crate) fn text(&self) -> String {
        let mut lines = vec![format!("host: {}", self.host)];
        for DeviceLine {
            name,
            address,
            facts,
        } in &self.devices
        {
            lines.push(format!("{name} ({address}): {}", facts.join("; ")));
        }
        lines.extend(self.libraries.iter().map(LibraryLine::text));
        lines.extend(self.warnings.iter().map(|it| format!("warning: {it}")));
        for FailureLine { word, message, .. } in &self.failures {
            lines.push(format!("FAILED {word}: {message}"));
        }
        let holding = &self.words - &self.not_judged;
        if self.ok && !holding.is_empty() {
            lines.push(format!("ok: {}", joined(holding, ", ")));
        }
        lines.iter().map(|line| printable(line) + "\n").collect()
    }
}

impl LibraryLine {
    fn of(usage: Usage) -> Self {
        let place = usage.place();
        let (transport, reason) = match usage.outcome {
            Outcome::Rdma(how) => ("rdma", how),
            Outcome::No(fault) if fault.is_fatal => ("none", fault.cause),
            Outcome::No(fault) => ("tcp", fault.cause),
            Outcome::Unknown(why) => ("unknown", why),
        };
        Self {
            name: usage.name.to_lowercase(),
            version: usage.version,
            path: usage.path.map(|path| path.display().to_string()),
            transport,
            reason: reason + &place,
            ports: usage.ports,
        }
    }

    fn text(&self) -> String {
        let title = format!(
            "{} {}",
            self.name,
            self.version.as_deref().unwrap_or_default()
        );
        let transport = match self.transport {
            "rdma" | "tcp" => self.transport.to_uppercase(),
            other => other.to_owned(),
        };
        format!("{title:15} {transport:7} {}", self.reason)
    }
}

/// `port 1, ethernet, active, 100 Gb/s, GID index 3`
fn port_text(port: &Port) -> String {
    let mut facts = vec![format!("port {}", port.number)];
    facts.extend(port.link().known().map(|link| link.name().to_owned()));
    facts.extend(port.state().known().map(str::to_owned));
    facts.extend(port.gigabits().known().map(|rate| format!("{rate} Gb/s")));
    facts.extend(port.gid_index().map(|index| format!("GID index {index}")));
    facts.join(", ")
}
