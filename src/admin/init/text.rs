//! The policy that `init` prints.

use std::collections::BTreeMap;

use serde_json::Value;

use super::rails::Rails;
use crate::admin::similar::link_of;
use crate::host::{Device, Host, Link};
use crate::phrase::{first_few, joined, printable};
use crate::policy::POLICY_FILE;

const NAMES_SHOWN: usize = 16;

pub(super) fn policy_for(rails: &Rails, host: &Host) -> String {
    let (pins, why_so) = pins_of(rails);
    format!(
        r#"# From `rdma-hook init`, for {POLICY_FILE} on every node of this kind.

# A job that sets no variable gets the rails, or those that its scheduler has allocated.
default = "allocated+@compute"
# No job gets another device, not even with "all". A job that names another is refused.
allow = "@compute"
# Each start is judged: its ports, libibverbs and memlock limit, and settings such as NCCL_IB_HCA.
require = ["ready", "settings"]
# A dry run: a start that fails is only logged. Once that log is quiet, set "multi-node".
enforce = "never"

[groups]
# The rails: {names}.
# {why_so}
compute = {pins}
{left_out}
[expect]
# A node with fewer fails `rdma-hook doctor --health`.
{expected} = {count}
"#,
        names = names_of(&rails.devices),
        pins = Value::from(pins),
        left_out = left_out(rails, host),
        expected = Value::from(expected(rails)),
        count = rails.devices.len(),
    )
}

/// The selection, and a sentence on why it has that form.
fn pins_of(rails: &Rails) -> (String, &'static str) {
    if let [only] = rails.devices[..]
        && only.function.is_on_vmbus()
        && let Some(link @ (Link::InfiniBand | Link::Ethernet)) = rails.link
        && rails
            .left_out
            .iter()
            .all(|(it, _)| link_of(it) != Some(link))
    {
        return (
            format!("link={}", link.name()),
            "Hyper-V can give the card another address in each VM.",
        );
    }
    let pins = joined(rails.devices.iter().map(|it| it.steady_name()), ",");
    (
        pins,
        "Each is pinned, since a lost card shifts the others' names and indices.",
    )
}

fn expected(rails: &Rails) -> String {
    let mut selection = "@compute+state=active".to_owned();
    if let Some(link @ (Link::InfiniBand | Link::Ethernet)) = rails.link {
        selection += &format!("+link={}", link.name());
    }
    if let Some(gigabits) = rails.gigabits.filter(|it| *it > 0.0) {
        selection += &format!("+min-rate={gigabits}");
    }
    selection
}

/// A comment for each reason.
fn left_out(rails: &Rails, host: &Host) -> String {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for (device, reason) in &rails.left_out {
        by_reason.entry(reason).or_default().push(*device);
    }
    let mut lines = String::new();
    for (reason, devices) in by_reason {
        lines += &format!("# Left out: {} ({reason}).\n", names_of(&devices));
    }
    let dead = first_few(host.dead_cards().iter().map(|it| it.address()), NAMES_SHOWN);
    if !dead.is_empty() {
        lines += &format!("# Left out: {dead} (without a driver).\n");
    }
    lines
}

fn names_of(devices: &[&Device]) -> String {
    let names = devices
        .iter()
        .map(|it| it.name().unwrap_or(it.function.address()));
    printable(&first_few(names, NAMES_SHOWN))
}
