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

    let mut doubts = Vec::from_iter(doubt_about(&rails, &host));
    let health = doctor::health_of_host(&mut host, &policy)?;
    let fault = health.findings.first();
    doubts.extend(fault.map(|it| format!("this very node is sick under that policy: {it}")));

    // The output is often sent straight to a file, so the warnings stand there too.
    let mut comments = String::new();
    for doubt in doubts {
        log::warn!("{doubt}");
        comments += &format!("# Warning: {}\n", printable(&doubt));
    }
    output::print(comments + &text)
}

/// A sign that this node lacks some of the rails that its kind has.
fn doubt_about(rails: &Rails, host: &Host) -> Option<String> {
    let (count, gpus) = (rails.devices.len(), host.gpus().len());
    let dead = first_few(host.dead_cards().iter().map(|it| it.address()), 4);
    let down = first_few(rails.down_beside_gpus.iter().map(|it| it.label()), 4);
    let sign = if !dead.is_empty() {
        format!("no driver is bound to {dead}")
    } else if !down.is_empty() {
        format!("every card beside a GPU is down: {down}")
    } else if count < gpus && gpus % count.max(1) != 0 {
        format!("{gpus} GPUs do not share {count} rails evenly")
    } else {
        return None;
    };
    Some(format!(
        "{sign}; if a rail is missing, run this on a good node"
    ))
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
