//! The only place where the image's code runs: in a child of the container's own process, with no
//! descriptor but a pipe, and for a limited time.

use std::ffi::OsString;
use std::fs::File;
use std::io::{PipeReader, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::answer::{Answer, Ending, LAST_LINE};
use crate::variables::Variables;
use crate::{input_limits, process, sys};

/// Empty on an architecture for which there is none.
const PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/probe"));
/// A process that waits for a dead file server cannot be killed, and is left behind after this.
const TIME_TO_DIE: Duration = Duration::from_millis(200);

/// glibc's, then musl's.
pub(crate) const LOADERS: [&str; 2] = if cfg!(target_arch = "aarch64") {
    ["/lib/ld-linux-aarch64.so.1", "/lib/ld-musl-aarch64.so.1"]
} else {
    ["/lib64/ld-linux-x86-64.so.2", "/lib/ld-musl-x86_64.so.1"]
};

/// A device to send traffic through.
pub(crate) struct Trial<'a> {
    pub name: &'a str,
    /// The port and the GID index. `None` only opens the device and registers memory.
    pub path: Option<(u32, u32)>,
}

pub(crate) struct Probe<'a> {
    pub trials: &'a [Trial<'a>],
    pub variables: &'a Variables,
}

struct Running {
    child: Child,
    output: PipeReader,
}

impl Probe<'_> {
    /// Each library gets a process, since a process can hold only one. They run side by side, so
    /// that one which hangs costs the others nothing.
    pub(crate) fn ask(&self, loader: &str, libraries: &[String]) -> Result<Vec<Answer>> {
        ensure!(
            !PROGRAM.is_empty(),
            "this build has no probe for its architecture"
        );
        let mut program = File::from(memfd_create("rdma-hook-probe", MFdFlags::MFD_CLOEXEC)?);
        program.write_all(PROGRAM)?;
        let mut children = Vec::new();
        for library in libraries {
            children.push(
                self.start(loader, &program, library)
                    .with_context(|| format!("cannot run {loader}"))?,
            );
        }

        let deadline = Instant::now()
            + input_limits::LIBRARY_TIME
            + input_limits::TRAFFIC_TIME * self.trials.len() as u32;
        let answers = children.into_iter().zip(libraries);
        Ok(answers
            .map(|(child, library)| child.finish(library, deadline))
            .collect())
    }

    fn start(&self, loader: &str, program: &File, library: &str) -> Result<Running> {
        let mut command = Command::new(loader);
        command
            .arg(format!("/proc/self/fd/{}", program.as_raw_fd()))
            .arg(library);
        for trial in self.trials {
            let (port, gid_index) = trial.path.unwrap_or_default();
            command.args([trial.name, &port.to_string(), &gid_index.to_string()]);
        }
        // Under pyxis a job's own values are not in this process's environment.
        let is_for_libibverbs = |(name, _): &(&String, &String)| name.ends_with("_DRIVERS");
        command.envs(self.variables.of_the_job().filter(is_for_libibverbs));
        command.env("IBV_SHOW_WARNINGS", "1");
        command.env("LD_PRELOAD", with_libdl());

        let (output, writer) = std::io::pipe()?;
        command
            .stdin(Stdio::piped())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .process_group(0);
        sys::isolate_child(
            &mut command,
            process::open_descriptors()?,
            program.as_raw_fd(),
        );
        let mut child = command.spawn()?;
        child.stdin = None;
        Ok(Running { child, output })
    }
}

impl Running {
    fn finish(mut self, library: &str, deadline: Instant) -> Answer {
        let mut output = Vec::new();
        let cut_short = self.read(&mut output, deadline);
        // The library may have started processes of its own.
        let _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL);
        let signal = self.reap().filter(|signal| *signal != Signal::SIGKILL);
        let ending = cut_short.or(signal.map(Ending::Crashed));
        Answer::parse(library, &output, ending.unwrap_or_default())
    }

    /// Reads to the probe's last line or the end of its output, or else says what came first.
    fn read(&mut self, output: &mut Vec<u8>, deadline: Instant) -> Option<Ending> {
        let mut buffer = [0; 4096];
        while !output.ends_with(LAST_LINE) {
            let left = deadline.saturating_duration_since(Instant::now());
            let timeout = PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX);
            if poll(
                &mut [PollFd::new(self.output.as_fd(), PollFlags::POLLIN)],
                timeout,
            ) != Ok(1)
            {
                return Some(Ending::Hung);
            }
            match self.output.read(&mut buffer) {
                Ok(0) | Err(_) => break,
                Ok(length) => output.extend(buffer.iter().take(length)),
            }
            if output.len() > input_limits::LIBRARY_OUTPUT {
                return Some(Ending::Flooded);
            }
        }
        None
    }

    /// The signal that has ended it.
    fn reap(&mut self) -> Option<Signal> {
        let start = Instant::now();
        while start.elapsed() < TIME_TO_DIE {
            if let Some(status) = self.child.try_wait().ok()? {
                return Signal::try_from(status.signal()?).ok();
            }
            std::thread::sleep(Duration::from_micros(50));
        }
        None
    }
}

/// Before 2.34, glibc has `dlopen` in libdl. Newer images may lack that file, and the loader passes
/// over a preload that is missing.
fn with_libdl() -> OsString {
    let mut preloads = OsString::from("libdl.so.2");
    if let Some(own) = process::variable("LD_PRELOAD") {
        preloads.push(":");
        preloads.push(own);
    }
    preloads
}
