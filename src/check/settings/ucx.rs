//! UCX's variables.

use super::ports::{GivenPort, empty_gid_entries, names_of};
use crate::phrase::quote;
use crate::variables::Variables;

/// The transports of `UCX_TLS` that use verbs start with one of these.
const VERBS_TRANSPORTS: [&str; 6] = ["all", "ib", "rc", "dc", "ud", "srd"];

pub(crate) fn ucx_faults(
    variables: &Variables,
    ports: &[GivenPort],
    knows_gids: bool,
) -> Vec<String> {
    let shown = |name| format!("{name}={}", quote(variables.value(name)));
    let mut faults = Vec::new();
    if !keeps_verbs(variables.value("UCX_TLS")) {
        faults.push(format!(
            "{} leaves UCX no RDMA transport (unset it, or add rc)",
            shown("UCX_TLS")
        ));
    }
    let list = variables.value("UCX_NET_DEVICES");
    let chosen: Vec<_> = ports.iter().filter(|port| takes(list, port)).collect();
    if chosen.is_empty() {
        let (setting, names) = (shown("UCX_NET_DEVICES"), names_of(ports));
        faults.push(format!(
            "{setting} leaves UCX none of {names} (unset it, or name one of these)"
        ));
    }
    if let Ok(index) = variables.value("UCX_IB_GID_INDEX").parse()
        && knows_gids
    {
        faults.extend(empty_gid_entries(
            &shown("UCX_IB_GID_INDEX"),
            index,
            &chosen,
        ));
    }
    faults
}

fn keeps_verbs(transports: &str) -> bool {
    if let Some(excluded) = transports.strip_prefix('^') {
        return !excluded.split(',').any(|name| name == "ib");
    }
    let uses_verbs = |name: &str| {
        VERBS_TRANSPORTS
            .iter()
            .any(|start| name.trim_start_matches('\\').starts_with(start))
    };
    transports.is_empty() || transports.split(',').any(uses_verbs)
}

/// Releases differ on globs, and on a name without its port. Both count in a list that includes, so
/// that only a certain no refuses.
fn takes(list: &str, port: &GivenPort) -> bool {
    let label = port.label();
    if let Some(excluded) = list.strip_prefix('^') {
        return !excluded.split(',').any(|entry| entry == label);
    }
    let matches = |entry: &str| {
        entry == "all"
            || entry == port.name
            || glob::Pattern::new(entry).is_ok_and(|it| it.matches(&label))
    };
    list.is_empty() || list.split(',').any(matches)
}
