//! Where a hook's messages go. pyxis and runc drop a hook's stderr on success, and crun always
//! does, so a hook copies them to other places.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use log::{Level, LevelFilter};

use crate::phrase::{printable, quote, quote_up_to};

/// Kubernetes takes names of up to 253 characters.
const LONGEST_NAME: usize = 256;

/// Prints the `log` crate's records to stderr. A program calls this once; a `Log` works without it.
/// `RUST_LOG` is not read, because a hook's environment can be the container's or the job's.
pub(crate) fn print_to_stderr() {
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
/// for each container. The default writes warnings and errors to stderr only.
#[derive(Clone, Debug)]
pub(crate) struct Log {
    pub level: Level,
    /// Each warning and error starts with it, since a job's nodes share one stderr.
    pub host_name: Option<String>,
    pub to_syslog: bool,
    /// The policy's `log_file`.
    pub file: Option<PathBuf>,
    pub engine_log: Option<EngineLog>,
    /// The OCI runtime's id for the container.
    pub container_id: Option<String>,
    /// What else names the container, such as Slurm's job or Kubernetes's pod. Each is a label, and
    /// a text that the container can set.
    pub names: Vec<(String, String)>,
    /// Where the request came from, if its author may not know of it. Each error ends with this.
    pub source_of_request: Option<String>,
    /// The stderr of a runtime that drops the hook's own.
    pub callers_stderr: Option<Arc<File>>,
}

/// The file of runc's `--log`, from which Docker and containerd take the error that they show.
#[derive(Clone, Debug)]
pub(crate) struct EngineLog {
    pub path: PathBuf,
    pub is_json: bool,
}

impl Default for Log {
    fn default() -> Self {
        Self {
            level: Level::Warn,
            host_name: None,
            to_syslog: false,
            file: None,
            engine_log: None,
            container_id: None,
            names: Vec::new(),
            source_of_request: None,
            callers_stderr: None,
        }
    }
}

impl Log {
    pub(crate) fn takes(&self, level: Level) -> bool {
        level <= self.level
    }

    pub(crate) fn debug(&self, message: &str) {
        self.write(Level::Debug, message);
    }

    pub(crate) fn info(&self, message: &str) {
        self.write(Level::Info, message);
    }

    pub(crate) fn warn(&self, message: &str) {
        self.write(Level::Warn, message);
    }

    pub(crate) fn error(&self, message: &str) {
        self.write(Level::Error, message);
    }

    fn write(&self, level: Level, message: &str) {
        if !self.takes(level) {
            return;
        }
        let text = self.text_of(level, message);
        self.open_sites_logs().write(level, &self.with_names(&text));
        // stderr is the job's own, so the administrator's record stays out of it.
        if level > Level::Warn {
            return;
        }
        if let Some(log) = &self.engine_log
            && let Ok(file) = open_for_appending(&log.path)
        {
            write_line(&file, log.entry(level, &text));
        }
        if let Some(stderr) = &self.callers_stderr {
            tell_person(stderr, level, &text);
        }
        log::log!(level, "{text}");
    }

    /// `message`, escaped, with what each message of its level has around it.
    pub(crate) fn text_of(&self, level: Level, message: &str) -> String {
        let mut text = message.to_owned();
        if let Some(host_name) = self.host_name.as_ref().filter(|_| level <= Level::Warn) {
            text = format!("{host_name}: {text}");
        }
        if let Some(source) = self
            .source_of_request
            .as_ref()
            .filter(|_| level == Level::Error)
        {
            text += &format!(" ({source})");
        }
        printable(&text)
    }

    pub(crate) fn open_sites_logs(&self) -> SitesLogs {
        SitesLogs {
            syslog: self
                .to_syslog
                .then(|| connect(Path::new("/dev/log")).ok())
                .flatten(),
            file: self
                .file
                .as_ref()
                .and_then(|path| open_for_appending(path).ok()),
        }
    }

    /// From now on, warnings and errors also go to the stderr of this process's parent, if that can
    /// be reached.
    pub(crate) fn copy_to_caller(&mut self) {
        let flags = nix::libc::O_NONBLOCK | nix::libc::O_NOCTTY;
        let path = format!("/proc/{}/fd/2", nix::unistd::getppid());
        let stderr = OpenOptions::new()
            .append(true)
            .custom_flags(flags)
            .open(path);
        self.callers_stderr = stderr.ok().map(Arc::new);
    }

    pub(crate) fn add_names(&mut self, names: impl IntoIterator<Item = (&'static str, String)>) {
        self.names.extend(
            names
                .into_iter()
                .map(|(label, text)| (label.to_owned(), text)),
        );
    }

    /// `container "4f1c": MESSAGE [job "7" step "0" user "alice"]`.
    pub(crate) fn with_names(&self, message: &str) -> String {
        let mut line = match &self.container_id {
            Some(id) => format!("container {}: {message}", quote(id)),
            None => message.to_owned(),
        };
        let mut names = Vec::new();
        for (label, text) in &self.names {
            names.push(format!("{label} {}", quote_up_to(text, LONGEST_NAME)));
        }
        if !names.is_empty() {
            line += &format!(" [{}]", names.join(" "));
        }
        line
    }
}

/// Syslog and the policy's `log_file`. Once open, they stay in reach from a container's mounts.
pub(crate) struct SitesLogs {
    syslog: Option<UnixDatagram>,
    file: Option<File>,
}

impl SitesLogs {
    /// Failures are ignored: a log that is missing, full or slow never holds up a container.
    pub(crate) fn write(&self, level: Level, text: &str) {
        // These stand for the facility "user", with the priorities err, warning, info and debug.
        let priority = match level {
            Level::Error => 11,
            Level::Warn => 12,
            Level::Info => 14,
            Level::Debug | Level::Trace => 15,
        };
        let line = format!(
            "rdma-hook[{}]: {}: {text}",
            std::process::id(),
            severity(level)
        );
        if let Some(syslog) = &self.syslog {
            let _ = syslog.send(format!("<{priority}>{line}").as_bytes());
        }
        if let Some(file) = &self.file {
            write_line(file, format!("{} {line}", now()));
        }
    }

    pub(crate) fn descriptors(&self) -> impl Iterator<Item = RawFd> {
        let syslog = self.syslog.iter().map(AsRawFd::as_raw_fd);
        syslog.chain(self.file.iter().map(AsRawFd::as_raw_fd))
    }
}

impl EngineLog {
    fn entry(&self, level: Level, message: &str) -> String {
        let (time, level, message) = (now(), severity(level), format!("rdma-hook: {message}"));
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
        Level::Warn => "warning",
        Level::Info => "info",
        Level::Debug | Level::Trace => "debug",
    }
}

fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now().max(SystemTime::UNIX_EPOCH)).to_string()
}

/// Writes a line as it would stand on this process's own stderr. `text` must be escaped.
pub(crate) fn tell_person(file: &File, level: Level, text: &str) {
    write_line(file, format!("rdma-hook: {}: {text}", severity(level)));
}

/// It takes one write, so that the lines of hooks that run at once do not mix.
fn write_line(mut file: &File, line: String) {
    let _ = file.write_all((line + "\n").as_bytes());
}

/// What is sent on it is dropped if the reader is slow.
pub(crate) fn connect(path: &Path) -> io::Result<UnixDatagram> {
    let socket = UnixDatagram::unbound()?;
    socket.set_nonblocking(true)?;
    socket.connect(path)?;
    Ok(socket)
}

pub(crate) fn open_for_appending(path: &Path) -> io::Result<File> {
    let flags = nix::libc::O_NOFOLLOW | nix::libc::O_NONBLOCK;
    OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o644)
        .custom_flags(flags)
        .open(path)
}
