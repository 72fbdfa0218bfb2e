//! Where warnings and errors go. pyxis and runc drop a hook's stderr on success, and crun always does.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use log::{Level, LevelFilter};

use crate::phrase::printable;

static SYSLOG: OnceLock<()> = OnceLock::new();
static CONTAINER: OnceLock<String> = OnceLock::new();
static LOG_FILE: OnceLock<PathBuf> = OnceLock::new();
static RUNTIME_LOG: OnceLock<(PathBuf, bool)> = OnceLock::new();

/// `RUST_LOG` is not read: a hook's environment can be the container's or the job's.
pub fn start() {
    let mut logger = env_logger::Builder::new();
    logger
        .filter_level(LevelFilter::Info)
        .format(|stderr, record| {
            let message = printable(&record.args().to_string());
            let severity = match record.level() {
                Level::Error => "error",
                Level::Warn => "warning",
                _ => return writeln!(stderr, "rdma-hook: {message}"),
            };
            copy_to_logs(severity, &message);
            writeln!(stderr, "rdma-hook: {severity}: {message}")
        });
    let _ = logger.try_init();
}

pub fn also_to_syslog() {
    let _ = SYSLOG.set(());
}

pub fn also_to_file(path: &Path) {
    let _ = LOG_FILE.set(path.to_owned());
}

/// The file of runc's `--log`, from which Docker and containerd take the error that they show.
pub fn also_to_runtime_log(path: &Path, is_json: bool) {
    let _ = RUNTIME_LOG.set((path.to_owned(), is_json));
}

pub fn name_container(id: &str) {
    let _ = CONTAINER.set(format!("container {}: ", crate::phrase::quote(id)));
}

/// A log that is missing, full or slow never holds up a container.
fn copy_to_logs(severity: &str, message: &str) {
    let time = humantime::format_rfc3339_seconds(SystemTime::now().max(SystemTime::UNIX_EPOCH))
        .to_string();
    let container = CONTAINER.get().map_or("", String::as_str);
    let line = format!(
        "rdma-hook[{}]: {severity}: {container}{message}",
        std::process::id()
    );
    if let Some(Ok(socket)) = SYSLOG.get().map(|()| UnixDatagram::unbound()) {
        // The facility "user", with the priority "err" or "warning".
        let priority = if severity == "error" { 11 } else { 12 };
        let _ = socket
            .set_nonblocking(true)
            .and_then(|()| socket.send_to(format!("<{priority}>{line}").as_bytes(), "/dev/log"));
    }
    if let Some(path) = LOG_FILE.get() {
        append(path, format!("{time} {line}"));
    }
    if let Some((path, is_json)) = RUNTIME_LOG.get() {
        let message = format!("rdma-hook: {message}");
        if *is_json {
            append(
                path,
                serde_json::json!({ "level": severity, "msg": message, "time": time }).to_string(),
            );
        } else {
            append(
                path,
                format!("time={time:?} level={severity} msg={message:?}"),
            );
        }
    }
}

/// In one write, so that lines of hooks that run at once do not mix.
fn append(path: &Path, line: String) {
    let flags = nix::libc::O_NOFOLLOW | nix::libc::O_NONBLOCK;
    let file = OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o644)
        .custom_flags(flags)
        .open(path);
    let _ = file.and_then(|mut file| file.write_all((line + "\n").as_bytes()));
}
