//! Where warnings and errors go. pyxis and runc drop a hook's stderr on success, and crun always
//! does, so a hook copies them to other places.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use log::{Level, LevelFilter};

use crate::phrase::{printable, quote};

/// Prints the `log` crate's records to stderr. A program calls this once; a `Log` works without it.
/// `RUST_LOG` is not read, because a hook's environment can be the container's or the job's.
pub fn print_to_stderr() {
    let mut logger = env_logger::Builder::new();
    logger.filter_level(LevelFilter::Info);
    logger.format(|stderr, record| {
        let message = printable(&record.args().to_string());
        match record.level() {
            Level::Error | Level::Warn => {
                writeln!(stderr, "rdma-hook: {}: {message}", severity(record.level()))
            }
            _ => writeln!(stderr, "rdma-hook: {message}"),
        }
    });
    let _ = logger.try_init();
}

/// The logs of one container's start. A route fills it in as it learns more, and a daemon makes one
/// for each container. The default writes to stderr only.
#[derive(Clone, Debug, Default)]
pub struct Log {
    pub to_syslog: bool,
    /// The policy's `log_file`.
    pub file: Option<PathBuf>,
    pub runtime_log: Option<RuntimeLog>,
    pub container_id: Option<String>,
}

/// The file of runc's `--log`, from which Docker and containerd take the error that they show.
#[derive(Clone, Debug)]
pub struct RuntimeLog {
    pub path: PathBuf,
    pub is_json: bool,
}

impl Log {
    pub fn warn(&self, message: &str) {
        self.write(Level::Warn, message);
    }

    pub fn error(&self, error: &anyhow::Error) {
        self.write(Level::Error, &format!("{error:#}"));
    }

    /// Failures are ignored: a log that is missing, full or slow never holds up a container.
    fn write(&self, level: Level, message: &str) {
        let time = humantime::format_rfc3339_seconds(SystemTime::now().max(SystemTime::UNIX_EPOCH))
            .to_string();
        let escaped = printable(message);
        let container = match &self.container_id {
            Some(id) => format!("container {}: ", quote(id)),
            None => String::new(),
        };
        let line = format!(
            "rdma-hook[{}]: {}: {container}{escaped}",
            std::process::id(),
            severity(level)
        );
        if self.to_syslog {
            let _ = send_to_syslog(level, &line);
        }
        if let Some(path) = &self.file {
            let _ = append_line(path, format!("{time} {line}"));
        }
        if let Some(log) = &self.runtime_log {
            let _ = append_line(&log.path, log.entry(&time, level, &escaped));
        }
        log::log!(level, "{message}");
    }
}

impl RuntimeLog {
    fn entry(&self, time: &str, level: Level, message: &str) -> String {
        let (level, message) = (severity(level), format!("rdma-hook: {message}"));
        if self.is_json {
            serde_json::json!({ "level": level, "msg": message, "time": time }).to_string()
        } else {
            format!("time={time:?} level={level} msg={message:?}")
        }
    }
}

fn severity(level: Level) -> &'static str {
    match level {
        Level::Error => "error",
        _ => "warning",
    }
}

fn send_to_syslog(level: Level, line: &str) -> io::Result<()> {
    // These stand for the facility "user", with the priority "err" or "warning".
    let priority = if level == Level::Error { 11 } else { 12 };
    let socket = UnixDatagram::unbound()?;
    socket.set_nonblocking(true)?;
    socket.send_to(format!("<{priority}>{line}").as_bytes(), "/dev/log")?;
    Ok(())
}

/// It takes one write, so that the lines of hooks that run at once do not mix.
fn append_line(path: &Path, line: String) -> io::Result<()> {
    let flags = nix::libc::O_NOFOLLOW | nix::libc::O_NONBLOCK;
    let mut file = OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o644)
        .custom_flags(flags)
        .open(path)?;
    file.write_all((line + "\n").as_bytes())
}
