//! Who hears of a start's findings. All is opened beforehand, while the host's paths are in reach.

use std::fs::File;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use log::Level;

use crate::check::Findings;
use crate::logging::{self, Log, SitesLogs};
use crate::start::request::Container;

/// A start waits this long at most for a plugin that is busy.
const PLUGIN_PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct Recipients<'a> {
    pub log: &'a Log,
    sites_logs: SitesLogs,
    plugin: Option<UnixDatagram>,
    termination_log: Option<File>,
    pub containers_stderr: Option<File>,
}

impl<'a> Recipients<'a> {
    pub(super) fn open(
        container: &Container,
        containers_stderr: Option<File>,
        log: &'a Log,
    ) -> Self {
        let termination_log = container.termination_log.as_ref();
        Self {
            log,
            sites_logs: log.open_sites_logs(),
            plugin: connect_to_plugin(container),
            termination_log: termination_log.and_then(|it| logging::open_for_appending(it).ok()),
            containers_stderr,
        }
    }

    pub(super) fn descriptors(&self) -> Vec<RawFd> {
        let files = self.termination_log.iter().chain(&self.containers_stderr);
        let mut descriptors = Vec::from_iter(files.map(AsRawFd::as_raw_fd));
        descriptors.extend(self.plugin.iter().map(AsRawFd::as_raw_fd));
        descriptors.extend(self.sites_logs.descriptors());
        descriptors
    }

    pub(super) fn tell(&self, findings: &Findings) {
        for (level, message) in [
            (Level::Warn, &findings.warning),
            (Level::Error, &findings.refusal),
        ] {
            let Some(message) = message else { continue };
            let text = self.log.text_of(level, message);
            if self.log.takes(level) {
                self.sites_logs.write(level, &self.log.with_names(&text));
            }
            let termination_log = self
                .termination_log
                .iter()
                .filter(|_| level == Level::Error);
            for file in termination_log.chain(&self.containers_stderr) {
                logging::tell_person(file, level, &text);
            }
        }
        if let Some(plugin) = &self.plugin {
            send(plugin, findings, self.log);
        }
    }
}

/// For what the hook has found by itself, and logs by itself.
pub(super) fn tell_plugin(container: &Container, findings: &Findings, log: &Log) {
    if *findings != Findings::default()
        && let Some(plugin) = connect_to_plugin(container)
    {
        send(&plugin, findings, log);
    }
}

fn connect_to_plugin(container: &Container) -> Option<UnixDatagram> {
    let socket = logging::connect(container.plugins_socket.as_ref()?).ok()?;
    socket.set_nonblocking(false).ok()?;
    socket.set_write_timeout(Some(PLUGIN_PATIENCE)).ok()?;
    Some(socket)
}

fn send(plugin: &UnixDatagram, findings: &Findings, log: &Log) {
    let named = |level, message: &Option<String>| {
        Some(log.with_names(&log.text_of(level, message.as_ref()?)))
    };
    let findings = Findings {
        refusal: named(Level::Error, &findings.refusal),
        warning: named(Level::Warn, &findings.warning),
        words: findings.words.clone(),
    };
    let _ = plugin.send(&serde_json::to_vec(&findings).unwrap_or_default());
}
