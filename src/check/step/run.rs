//! `step`: judging the container, and telling the job and the site.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::prctl;
use nix::sys::signal::Signal;

use super::guard::leave_runtimes_reach;
use super::orders::{CHANNEL, ORDERS_FILE, Orders, STEP_DIRECTORY};
use crate::check::facts::{Facts, Named, Witness};
use crate::check::failure::{Culprit, Failure};
use crate::check::findings::Findings;
use crate::check::here::devices_here;
use crate::check::verdict::Verdict;
use crate::host::{Device, Host};
use crate::logging::Log;
use crate::policy::Requirement;
use crate::variables::Variables;
use crate::{exec, input_limits};

/// How long a start waits for its findings to be logged, in milliseconds.
const RELAY_PATIENCE: u16 = 3000;

/// `args` follow the verb: `--start-hook`, or `--` and the command to become, or nothing.
pub(crate) fn run(args: &[OsString]) -> ExitCode {
    let is_start_hook = args.first().is_some_and(|it| it == "--start-hook");
    let command = args.get(1..).unwrap_or_default();
    if is_start_hook {
        // crun 1.8 fails a start if a hook exits before it was sent the state.
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
    }
    if command.is_empty() {
        // The start is over if its process is killed.
        let _ = prctl::set_pdeathsig(Signal::SIGKILL);
    }
    match read_orders() {
        Ok(None) => {}
        Ok(Some(orders)) if is_start_hook && orders.is_before_command => {}
        Ok(Some(orders)) if may_start(&orders, is_start_hook) => {}
        Ok(_) => return ExitCode::FAILURE,
        Err(error) => log::warn!("nothing is judged: {error:#}"),
    }
    exec::become_command_like_a_runtime(command)
}

/// A container without requirements has none.
fn read_orders() -> Result<Option<Orders>> {
    let path = Path::new(STEP_DIRECTORY).join(ORDERS_FILE);
    let bytes = input_limits::read_optional_file(&path, input_limits::JOB_CONFIG)?;
    Ok(bytes.map(|it| serde_json::from_slice(&it)).transpose()?)
}

fn may_start(orders: &Orders, is_start_hook: bool) -> bool {
    let mut log = Log {
        host_name: orders.host_name.clone(),
        source_of_request: orders.source_of_request.clone(),
        ..Log::default()
    };
    let mut why_no_probe = None;
    if is_start_hook {
        // A runtime drops what a hook says, unless that fails. The relay cannot reach a terminal.
        let terminal = OpenOptions::new().write(true).open("/dev/tty");
        log.callers_stderr = terminal.ok().map(Arc::new);
        why_no_probe = leave_runtimes_reach()
            .err()
            .map(|error| format!("the image's libibverbs may not run here: {error:#}"));
    }

    let words = orders.requirements.words_for(orders.nodes.len());
    let verdict = judge(orders, &words, why_no_probe.as_deref())
        .unwrap_or_else(|error| Verdict::with_nothing_judged(&words, &format!("{error:#}")));
    let findings = Findings::of(&verdict, &orders.requirements);
    let is_relayed = send_to_relay(&findings).is_ok();
    if !(is_relayed && orders.relay_tells_job) {
        if let Some(warning) = &findings.warning {
            log.warn(warning);
        }
        if let Some(refusal) = &findings.refusal {
            log.error(refusal);
        }
    }
    findings.refusal.is_none()
}

fn judge(
    orders: &Orders,
    words: &BTreeSet<Requirement>,
    why_no_probe: Option<&str>,
) -> Result<Verdict> {
    let host = devices_here()?;
    let (given, own) = (
        devices_of(&orders.nodes, &host),
        devices_of(&orders.own_nodes, &host),
    );
    ensure!(
        given.len() == orders.nodes.len(),
        "the container's /sys does not show the RDMA devices that it was given; mount a sysfs there"
    );

    let mut variables = Variables::of_this_process();
    variables.fill_in(&orders.job_variables);
    let root = File::open("/").context("cannot open /")?;
    let witness = match why_no_probe {
        None => Witness::Probe(root.as_fd()),
        Some(why_no_probe) => Witness::Files {
            root: root.as_fd(),
            has_all_mounts: true,
            why_no_probe,
        },
    };
    let mut facts = Facts::here(&given, &variables, orders.launcher, witness);
    facts.named = Named::of_start(&own);
    facts.gpu_direct = orders.gpu_direct.as_ref();
    facts.memlock = orders.memlock.map_or(facts.memlock, Ok);
    Ok(match lost_device(&given) {
        Some(lost) => Verdict::failing_all(words, &lost, &facts),
        None => Verdict::on(&orders.requirements, &facts),
    })
}

fn devices_of<'a>(nodes: &[String], host: &'a Host) -> Vec<&'a Device> {
    let nodes: HashSet<_> = nodes.iter().map(String::as_str).collect();
    let devices = host.devices().iter();
    devices
        .filter(|it| nodes.contains(it.verbs_name()))
        .collect()
}

fn lost_device(given: &[&Device]) -> Option<Failure> {
    let lost = given.iter().find(|device| !device.is_usable())?;
    Some(Culprit::Job.because(format!(
        "{} was given, but in the container it is {}; mount nothing over /dev/infiniband",
        lost.label(),
        lost.status()
    )))
}

/// Returns once the relay has logged them, since a refusal ends the job and all its processes.
fn send_to_relay(findings: &Findings) -> Result<()> {
    // With this flag, the call fails at once if there is no relay.
    let mut channel = OpenOptions::new()
        .write(true)
        .custom_flags(nix::libc::O_NONBLOCK)
        .open(Path::new(STEP_DIRECTORY).join(CHANNEL))?;
    fcntl(&channel, FcntlArg::F_SETFL(OFlag::empty()))?;
    channel.write_all((serde_json::to_string(findings)? + "\n").as_bytes())?;
    if *findings != Findings::default() {
        // A pipe whose reader has gone reports an error, whichever events are asked for.
        poll(
            &mut [PollFd::new(channel.as_fd(), PollFlags::empty())],
            RELAY_PATIENCE,
        )?;
    }
    Ok(())
}
