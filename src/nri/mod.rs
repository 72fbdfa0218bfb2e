//! `rdma-hook-nri`: a daemon that containerd or CRI-O asks about each container that it creates.
//! It decides nothing about devices. It only adds the `prestart` hook, which it has put on the
//! host.
//!
//! One thread answers the runtime (`session`), one takes the hook's findings (`findings`), and others
//! serve HTTP (`http`). The main thread does all that touches files (`host_directory`, `survey`), so
//! that no answer waits for a disk or a card.

mod adjust;
mod findings;
pub mod frames;
mod host_directory;
mod http;
pub mod messages;
mod metrics;
mod news;
mod readiness;
pub(crate) mod session;
mod settings;
pub(crate) mod state;
mod survey;
mod unguarded;

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use nix::sys::signal::{SigSet, Signal};

use crate::cli::admin::NriArgs;
use crate::logging;
use host_directory::HostDirectory;
use settings::Settings;
use state::Shared;
use survey::Surveyor;

/// How often the policy is read. Kubernetes swaps a ConfigMap's files behind a chain of links, and
/// reading follows those as watching would not.
const TICK: Duration = Duration::from_millis(500);

pub fn run(args: Vec<OsString>) -> ExitCode {
    logging::print_to_stderr();
    let args = NriArgs::parse_from(args);
    let result = match &args.pod_dir {
        _ if args.validate => Settings::read(&args.config).map(drop),
        Some(pod_directory) if args.probe => readiness::probe(pod_directory),
        _ => serve(&args),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

fn serve(args: &NriArgs) -> Result<()> {
    let stop = catch_stop_signals()?;
    let mut directory = HostDirectory::furnish(args)?;
    let shared = Arc::new(Shared::new(
        directory.in_force.policy.clone(),
        directory.hook_call()?,
    ));
    shared.lock().policy_is_current = directory.is_current();
    directory.keep_listening(&shared);
    if let Some(address) = args.listen {
        let (address, shared) = ((address, args.port).into(), Arc::clone(&shared));
        thread::Builder::new().spawn(move || http::serve(address, &shared))?;
    }
    let (socket, pod_directory, for_session) = (
        args.socket.clone(),
        args.pod_dir.clone(),
        Arc::clone(&shared),
    );
    thread::Builder::new()
        .spawn(move || session::stay_connected(&socket, pod_directory.as_deref(), &for_session))?;

    let mut surveyor = Surveyor::new(args);
    let mut next_survey = Instant::now();
    loop {
        ensure_socket_can_come(&args.socket)?;
        if directory.keep_current()? {
            shared.set_policy(directory.in_force.policy.clone());
            next_survey = Instant::now();
        }
        directory.keep_listening(&shared);
        shared.lock().policy_is_current = directory.is_current();
        if Instant::now() >= next_survey {
            let survey = surveyor.look(&shared.policy(), directory.in_force.topology.as_ref());
            shared.lock().survey = survey;
            next_survey = Instant::now() + Duration::from_secs(args.interval);
        }
        if stop.recv_timeout(TICK) != Err(RecvTimeoutError::Timeout) {
            log::info!("ending; the hook stays on the host, for the containers that name it");
            return Ok(());
        }
    }
}

/// The plugin reconnects by itself. It needs a restart only if its mount of the socket's directory
/// shows one that has been deleted.
fn ensure_socket_can_come(socket: &Path) -> Result<()> {
    let directory = socket.parent().and_then(|path| path.metadata().ok());
    ensure!(
        directory.is_none_or(|directory| directory.nlink() > 0),
        "the directory of {} has been deleted on the node; a restart will mount the new one",
        socket.display()
    );
    Ok(())
}

/// Call this before any other thread starts, so that each inherits the mask. A signal can then not
/// end the process in the middle of writing a file.
fn catch_stop_signals() -> Result<Receiver<()>> {
    let signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT]);
    signals.thread_block()?;
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        let _ = signals.wait();
        let _ = sender.send(());
    })?;
    Ok(receiver)
}
