//! The way of the step's findings to the site. The step can reach no log of the host, so the hook
//! leaves a copy of itself behind. That takes one line from the container, passes it on, and ends.
//!
//! The image's code can write to the same pipe, so the line is trusted no more than the image.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use log::Level;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::stat::{FileStat, stat};

use super::recipients::Recipients;
use crate::check::step::STEP_PROGRAM;
use crate::check::{Findings, Verdict};
use crate::container_path::is_same_file;
use crate::phrase::shortened;
use crate::policy::{Requirement, Requirements};
use crate::start::apply::RcScript;
use crate::{input_limits, logging, process, sys};

/// How often it looks whether the step can still come, in milliseconds.
const TICK: u8 = 50;

pub(super) struct Relay<'a> {
    pub channel: File,
    /// `/proc/PID/stat` of the container's first process.
    pub status: File,
    pub script: Option<RcScript>,
    pub recipients: Recipients<'a>,
    pub words: BTreeSet<Requirement>,
    /// If not, the hook has judged, and has said that no step will run.
    pub is_step_expected: bool,
    pub workdir_may_stop_step: bool,
}

/// Why no findings have come.
#[derive(Clone, Copy, PartialEq)]
enum Silence {
    ScriptReplaced,
    StepHidden,
    WorkdirClosed,
    ContainerEnded,
    TimedOut,
    Garbled,
}

impl Relay<'_> {
    /// Returns at once.
    pub(super) fn start(mut self) -> Result<()> {
        // Under enroot, the hook's stderr is the job's.
        let own_stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        let jobs_stderr = self.script.is_some().then_some(own_stderr);
        let mut kept = self.recipients.descriptors();
        kept.extend([self.channel.as_raw_fd(), self.status.as_raw_fd()]);
        kept.extend(self.script.iter().map(|script| script.file.as_raw_fd()));
        kept.extend(jobs_stderr.iter().map(AsRawFd::as_raw_fd));

        let hosts_root = stat("/")?;
        let relay = || match self.receive(&hosts_root) {
            Ok(findings) if findings == Findings::default() => {}
            Ok(findings) => self.recipients.tell(&findings),
            Err(_) if !self.is_step_expected => {}
            Err(silence) => {
                // In the other cases, the script, the step or the runtime has told the job.
                match silence {
                    Silence::ScriptReplaced => self.recipients.containers_stderr = jobs_stderr,
                    Silence::WorkdirClosed => {}
                    _ => self.recipients.containers_stderr = None,
                }
                self.recipients.tell(&self.findings_about(silence));
            }
        };
        in_background(&kept, relay)
    }

    fn receive(&self, hosts_root: &FileStat) -> Result<Findings, Silence> {
        let deadline = Instant::now() + input_limits::FINDINGS_TIME;
        let mut line = Vec::new();
        loop {
            let _ = poll(
                &mut [PollFd::new(self.channel.as_fd(), PollFlags::POLLIN)],
                TICK,
            );
            // The pipe is read after this look, since a step writes before its container ends.
            let silence = self.why_step_cannot_come(deadline, hosts_root);
            let room = input_limits::FINDINGS - line.len();
            let _ = (&self.channel).take(room as u64).read_to_end(&mut line);
            if line.ends_with(b"\n") || line.len() == input_limits::FINDINGS {
                return parse(&line).ok_or(Silence::Garbled);
            }
            if let Some(silence) = silence {
                return Err(silence);
            }
        }
    }

    fn why_step_cannot_come(&self, deadline: Instant, hosts_root: &FileStat) -> Option<Silence> {
        // When enroot changes to the container's root, the kernel takes this process along.
        let is_in_container = || stat("/").is_ok_and(|root| !is_same_file(&root, hosts_root));
        if self.script.as_ref().is_some_and(RcScript::has_lost_step) {
            Some(Silence::ScriptReplaced)
        } else if self.script.is_some() && is_in_container() && !Path::new(STEP_PROGRAM).exists() {
            Some(Silence::StepHidden)
        } else if running_program(&self.status).is_none() {
            Some(match self.workdir_may_stop_step {
                true => Silence::WorkdirClosed,
                false => Silence::ContainerEnded,
            })
        } else {
            (Instant::now() > deadline).then_some(Silence::TimedOut)
        }
    }

    fn findings_about(&self, silence: Silence) -> Findings {
        let reason = match silence {
            Silence::ScriptReplaced => {
                "rc() in enroot's config has replaced the check in the container"
            }
            Silence::StepHidden => {
                "a mount over /dev/infiniband has hidden the check in the container"
            }
            Silence::WorkdirClosed => {
                "the container has ended before its check. crun can run no check, and so starts no \
                 container, in a working directory that the container's user may not enter; if that \
                 is the case, choose another"
            }
            Silence::ContainerEnded => "the container has ended without its check",
            Silence::TimedOut => "the check in the container has not run within 10 minutes",
            Silence::Garbled => "what the container has sent is not the check's report",
        };
        let mut findings = Findings::of(
            &Verdict::with_nothing_judged(&self.words, reason),
            &Requirements::default(),
        );
        if silence == Silence::WorkdirClosed {
            // This is why the container has not started, so it goes wherever a refusal would.
            findings.refusal = findings.warning.take();
        }
        findings
    }
}

/// podman shows nothing that a container's stderr gets before the container has started. Returns at
/// once, and leaves a copy of the hook to write `text` then.
pub(super) fn warn_once_started(status: &File, stderr: &File, text: &str) -> Result<()> {
    let deadline = Instant::now() + input_limits::FINDINGS_TIME;
    let runtime = running_program(status);
    in_background(&[status.as_raw_fd(), stderr.as_raw_fd()], || {
        while runtime.is_some() && running_program(status) == runtime && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
        logging::tell_person(stderr, Level::Warn, text);
    })
}

/// The copy keeps no directory of the host, and nothing that the hook's caller waits on.
fn in_background(kept: &[RawFd], work: impl FnOnce()) -> Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    std::env::set_current_dir("/")?;
    sys::in_background(&process::open_descriptors()?, kept, &null, work)
        .context("cannot start a process")
}

fn parse(line: &[u8]) -> Option<Findings> {
    let findings: Findings = serde_json::from_slice(line).ok()?;
    let bounded = |text: String| shortened(&text, input_limits::FINDING_TEXT);
    Some(Findings {
        refusal: findings.refusal.map(bounded),
        warning: findings.warning.map(bounded),
        words: findings.words,
    })
}

/// The process's id and its program's name, or `None` once it has ended. A zombie has ended too: its
/// parent may be waiting for the stderr that the relay holds.
fn running_program(status: &File) -> Option<Vec<u8>> {
    let mut buffer = [0; 128];
    let length = status.read_at(&mut buffer, 0).ok()?;
    let line = buffer.get(..length)?;
    // The name can hold any character, and the state follows it.
    let (program, rest) = line.split_at_checked(line.iter().rposition(|&byte| byte == b')')?)?;
    (!matches!(rest, [b')', b' ', b'Z' | b'X', ..])).then(|| program.to_vec())
}
