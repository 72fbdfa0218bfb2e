//! The only place where the image's code runs: in a child of the container's own process, with no
//! descriptor but a pipe, and for a limited time.

use std::ffi::OsString;
use std::fs::File;
use std::io::{PipeReader, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::answer::{Answer, Ending, LAST_LINE};
use super::question::Question;
use crate::phrase::joined;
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

/// The answers stay readable, and no log of a running job is written over.
const OWN_SETTINGS: [(&str, &str); 4] = [
    ("FI_LOG_LEVEL", "warn"),
    ("IBV_SHOW_WARNINGS", "1"),
    ("UCX_LOG_FILE", ""),
    ("UCX_LOG_LEVEL", "warn"),
];

pub(crate) struct Probe<'a> {
    loader: &'static str,
    program: File,
    variables: &'a Variables,
}

/// A probe that answers each time it is given more numbers.
pub(crate) struct Conversation {
    running: Running,
    input: UnixStream,
}

struct Running {
    child: Child,
    output: PipeReader,
    deadline: Instant,
    has_ended: bool,
}

impl<'a> Probe<'a> {
    pub(crate) fn new(loader: &'static str, variables: &'a Variables) -> Result<Self> {
        ensure!(
            !PROGRAM.is_empty(),
            "this build has no probe for its architecture"
        );
        let mut program = File::from(memfd_create("rdma-hook-probe", MFdFlags::MFD_CLOEXEC)?);
        program.write_all(PROGRAM)?;
        Ok(Self {
            loader,
            program,
            variables,
        })
    }

    pub(crate) fn ask(&self, question: &Question) -> Result<Answer> {
        Ok(self.put(question)?.finish(&question.library))
    }

    /// Each question gets a process, since a process can hold only one copy of a library. They run
    /// side by side, so that one which hangs costs the others nothing.
    pub(crate) fn ask_each(&self, questions: &[Question]) -> Result<Vec<Answer>> {
        let running: Vec<_> = questions
            .iter()
            .map(|it| self.put(it))
            .collect::<Result<_>>()?;
        let pairs = running.into_iter().zip(questions);
        Ok(pairs
            .map(|(running, it)| running.finish(&it.library))
            .collect())
    }

    pub(crate) fn converse(&self, question: &Question) -> Result<Conversation> {
        let (input, stdin) = UnixStream::pair()?;
        input.set_write_timeout(Some(question.time))?;
        let mut command = self.command_for(question);
        command.stdin(OwnedFd::from(stdin));
        Ok(Conversation {
            running: self.start(command, question.time)?,
            input,
        })
    }

    /// Runs a program of the image's in the probe's place. All that it prints are remarks.
    pub(crate) fn run(&self, program: &Path, arguments: &[&str]) -> Result<Answer> {
        let mut command = self.command(program);
        command.args(arguments);
        let running = self.start(command, input_limits::LIBRARY_TIME)?;
        Ok(running.finish(&program.to_string_lossy()))
    }

    fn put(&self, question: &Question) -> Result<Running> {
        self.start(self.command_for(question), question.time)
    }

    fn command_for(&self, question: &Question) -> Command {
        let mut command = self.command(Path::new(self.loader));
        command
            .arg(format!("/proc/self/fd/{}", self.program.as_raw_fd()))
            .args([question.topic, &question.library])
            .args(&question.arguments)
            .env("LD_PRELOAD", with_libdl());
        if !question.directories.is_empty() {
            let jobs = self.variables.literal("LD_LIBRARY_PATH").map(PathBuf::from);
            let directories = question.directories.iter().chain(&jobs);
            command.env(
                "LD_LIBRARY_PATH",
                joined(directories.map(|it| it.display()), ":"),
            );
        }
        command
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        // Under pyxis a job's own values are not in this process's environment.
        command.envs(self.variables.of_the_job());
        command.envs(process::environment()).envs(OWN_SETTINGS);
        command.stdin(Stdio::piped());
        command
    }

    fn start(&self, mut command: Command, time: Duration) -> Result<Running> {
        let (output, writer) = std::io::pipe()?;
        command
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .process_group(0);
        sys::isolate_child(
            &mut command,
            process::open_descriptors()?,
            self.program.as_raw_fd(),
        );
        let mut child = command
            .spawn()
            .with_context(|| format!("cannot run {}", command.get_program().display()))?;
        child.stdin = None;
        let deadline = Instant::now() + time;
        Ok(Running {
            child,
            output,
            deadline,
            has_ended: false,
        })
    }
}

impl Conversation {
    pub(crate) fn say(&mut self, numbers: &[u64]) -> Answer {
        // A probe that takes no more shows that in its answer.
        let _ = self
            .input
            .write_all((joined(numbers, " ") + "\n").as_bytes());
        self.running.deadline = Instant::now() + input_limits::LIBRARY_TIME;
        let mut output = Vec::new();
        let mut ending = self.running.read(&mut output);
        if !output.ends_with(LAST_LINE) {
            ending = ending.or(self.running.end());
        }
        Answer::parse("", &output, ending.unwrap_or_default())
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        self.running.end();
    }
}

impl Running {
    fn finish(mut self, library: &str) -> Answer {
        let mut output = Vec::new();
        let cut_short = self.read(&mut output);
        Answer::parse(
            library,
            &output,
            cut_short.or(self.end()).unwrap_or_default(),
        )
    }

    /// Says so if it had crashed.
    fn end(&mut self) -> Option<Ending> {
        // A process id that has been waited for may be another's by now.
        if !std::mem::replace(&mut self.has_ended, true) {
            // The library may have started processes of its own.
            let _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL);
        }
        self.reap()
            .filter(|signal| *signal != Signal::SIGKILL)
            .map(Ending::Crashed)
    }

    /// Reads to the probe's last line or the end of its output, or else says what came first.
    fn read(&mut self, output: &mut Vec<u8>) -> Option<Ending> {
        let mut buffer = [0; 4096];
        while !output.ends_with(LAST_LINE) {
            let left = self.deadline.saturating_duration_since(Instant::now());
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
