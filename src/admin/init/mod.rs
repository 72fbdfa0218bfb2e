//! `init`: a policy that says of a good node's rails that they must work.

mod rails;
mod text;

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{doctor, machine, snapshot};
use crate::host::Host;
use crate::output;
use crate::phrase::{first_few, printable};
use crate::policy::{POLICY_FILE, Policy};
use crate::selection::Match;
use crate::start::decide::missing_hardware;
use rails::Rails;

pub(crate) fn run(snapshot_path: Option<&Path>) -> Result<()> {
    let mut host = match snapshot_path {
        Some(path) => snapshot::load(path)?.host,
        None => machine::whole()?,
    };
    // This machine's topology file says nothing about the host that a snapshot came from.
    host.topology = host.own_topology().unwrap_or_default().into();
    let rails = Rails::of(&host).with_context(|| why_no_rails(&host))?;
    let text = text::policy_for(&rails, &host);
    let policy = read_back(&text, &rails, &host)
        .context("cannot pin the rails; give their devices plain names")?;

    let dead = first_few(host.dead_cards().iter().map(|it| it.address()), 4);
    if !dead.is_empty() {
        log::warn!("no driver is bound to {dead}; if that is a rail, run this on a good node");
    }
    let findings = doctor::check_host(&mut host, &policy, &mut Vec::new())?;
    if let Some(fault) = doctor::health_of(&findings, &host, &policy)?
        .findings
        .first()
    {
        log::warn!("this very node is sick under that policy: {fault}");
    }
    output::print(text)
}

fn why_no_rails(host: &Host) -> String {
    let cause = match missing_hardware(host) {
        _ if !host.devices().is_empty() => "no RDMA port of this node is active".to_owned(),
        Some(cause) => printable(&cause),
        None => "this node has no RDMA device".to_owned(),
    };
    format!("{cause}; run `init` on a good node, or give it the --snapshot of one")
}

/// A soft device is pinned by its name, which could read as another term.
fn read_back(text: &str, rails: &Rails, host: &Host) -> Result<Policy> {
    let policy = Policy::parse(text, Path::new(POLICY_FILE))?;
    let allowed = policy.allowed(host)?;
    let selected = host
        .devices()
        .iter()
        .filter(|it| allowed.has(it) == Match::Yes);
    let meant = rails.devices.iter().map(|it| it.index);
    ensure!(
        selected.map(|it| it.index).eq(meant),
        "their names select other devices"
    );
    Ok(policy)
}
