//! `check --peers` from its start to its exit status.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::fabric::{Fabric, investigate};
use super::launcher::Place;
use super::leader::{Meeting, meet, run_round};
use super::member::{Member, Offer, call_leader};
use super::options::PeerOptions;
use super::report::Report;
use super::wire::{Finish, Job, Line, Order};
use crate::check::libraries::probe_here;
use crate::phrase::quote;
use crate::variables::Variables;
use crate::{exec, output};

/// sysexits.h's "try again", which tells a scheduler that another node may do.
const NODE_IS_TO_BLAME: u8 = 75;
/// How long a rank or the leader may be silent, in seconds. A probe's step takes at most 8.
const LEAST_PATIENCE: u32 = 10;
const MOST_PATIENCE: u32 = 20;

struct Task<'a> {
    options: &'a PeerOptions,
    place: Place,
    job: Job,
    member: Member<'a>,
    deadline: Instant,
    patience: Duration,
}

pub(crate) fn run(
    options: &PeerOptions,
    offer: Offer,
    variables: &Variables,
    as_json: bool,
    command: &[OsString],
) -> Result<ExitCode> {
    let place = Place::of(options)?;
    let task = Task {
        options,
        job: Job::called(&place.job, place.port)?,
        member: Member::new(offer.on_node(&place.node_name), probe_here(variables))?,
        deadline: Instant::now() + Duration::from_secs(options.timeout.into()),
        patience: Duration::from_secs(options.timeout.clamp(LEAST_PATIENCE, MOST_PATIENCE).into()),
        place,
    };
    let finish = match task.place.rank {
        0 => with_all_files(|| task.lead(&|report| print(report, as_json, command.is_empty())))?,
        _ => task.join().with_context(|| task.place.node_name.clone())?,
    };
    Ok(match finish {
        Finish { is_ok: true, .. } => exec::become_command_like_env(command),
        Finish {
            is_to_blame: true, ..
        } => ExitCode::from(NODE_IS_TO_BLAME),
        Finish { .. } => ExitCode::FAILURE,
    })
}

impl Task<'_> {
    fn join(&self) -> Result<Finish> {
        let line = call_leader(&self.place, &self.job, &self.member.probe, self.deadline)?;
        let finish = self.member.follow(line, self.deadline, self.patience);
        let finish =
            finish.map_err(|error| anyhow!("rank 0 on {} {error:#}", quote(&self.place.leader)))?;
        if !finish.is_ok && (finish.is_to_blame || !self.place.shares_output) {
            log::error!("{}: {}", self.place.node_name, finish.reason);
        }
        Ok(finish)
    }

    /// Rank 0's own member runs on a thread, and is led like any other.
    fn lead(&self, print: &dyn Fn(&Report) -> Result<()>) -> Result<Finish> {
        let (leaders_end, members_end) = UnixStream::pair()?;
        std::thread::scope(|scope| {
            // It waits as long as the report's reader does.
            let follow = || {
                self.member.follow(
                    Line::over(members_end)?,
                    self.deadline,
                    Duration::from_secs(u32::MAX.into()),
                )
            };
            std::thread::Builder::new()
                .spawn_scoped(scope, follow)
                .context("cannot start a thread")?;
            let mut meeting = meet(
                &self.job,
                self.place.size,
                Line::over(leaders_end)?,
                self.deadline,
            )?;
            let report = self.try_fabric(&mut meeting);

            // srun may end the step at the first rank that fails. So the report comes first, and then
            // the ranks whose status tells the most.
            if let Err(error) = print(&report) {
                log::warn!("{error:#}");
            }
            let finish_of = |rank| report.finish_of(rank);
            let (guilty, others): (Vec<_>, Vec<_>) =
                (0..self.place.size).partition(|rank| report.blames(*rank));
            for ranks in [guilty, others] {
                meeting.ranks.finish(
                    ranks
                        .into_iter()
                        .map(|rank| (rank, Order::Finish(finish_of(rank)))),
                );
            }
            Ok(finish_of(0))
        })
    }

    fn try_fabric(&self, meeting: &mut Meeting) -> Report {
        let start = Instant::now();
        let Meeting {
            ranks,
            arrivals,
            lost,
            absent,
        } = meeting;
        let fabric = Fabric::of(std::mem::take(arrivals));
        let mut findings = None;
        if lost.is_empty() && absent.is_empty() {
            let try_out = |trials: &[_]| run_round(ranks, &fabric, trials, self.patience);
            let found = investigate(&fabric, self.options.speed, try_out);
            match found.and_then(|found| ranks.call_roll(self.patience).map(|()| found)) {
                Ok(found) => findings = Some(found),
                Err(meanwhile) => *lost = meanwhile,
            }
        }
        Report::of(&fabric, findings, lost, absent, start.elapsed())
    }
}

/// The leader has a line to each rank. The command gets the limit that this process was given.
fn with_all_files<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    // A limit that cannot be raised may still be enough.
    let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    let result = work();
    setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?;
    result
}

/// With a command, stdout is the command's.
fn print(report: &Report, as_json: bool, owns_stdout: bool) -> Result<()> {
    if as_json && (owns_stdout || !report.ok) {
        return output::print(output::json(report)?);
    } else if owns_stdout {
        return output::print(report.text());
    }
    if report.ok {
        report
            .warning_lines()
            .iter()
            .for_each(|line| log::warn!("{line}"));
    } else {
        std::io::stderr().write_all(report.text().as_bytes())?;
    }
    Ok(())
}
