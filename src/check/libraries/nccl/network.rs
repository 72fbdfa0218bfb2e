//! Which network NCCL will take: a plugin, its own transport for verbs, or sockets.

use super::bootstrap::no_interface;
use super::plugin::Plugin;
use super::settings::{NETWORK, NcclSettings};
use crate::check::facts::Facts;
use crate::check::libraries::libfabric;
use crate::check::libraries::ports::is_on_efa;
use crate::check::libraries::usage::{Outcome, Reason};
use crate::phrase::quote;

/// The names of the transports for verbs that NCCL and RCCL have built in.
const OWN_NAMES: [&str; 3] = ["IB", "ROCM-IB", "IB-CAST"];

pub(super) enum Network<'a> {
    /// With `is_demanded`, NCCL ends with an error where it would fall back to sockets.
    Verbs {
        is_demanded: bool,
    },
    /// A plugin that takes its ports as NCCL's own transport does, with its name.
    LikeVerbs(&'a str),
    Other(Outcome),
}

pub(super) fn network_of<'a>(
    settings: &NcclSettings,
    plugin: &'a Plugin,
    facts: &Facts,
) -> Network<'a> {
    let no = |fault| Network::Other(Outcome::No(fault));
    let is_in_jobs_network = facts.witness.root_for_probe().is_ok();
    if is_in_jobs_network && let Some(fault) = no_interface(settings) {
        return no(fault);
    }
    let setting = settings.shown(NETWORK);
    match settings.text(NETWORK) {
        Some("") => {
            no(Reason::Mistake.for_error(format!("{setting} names no network"), "unset it"))
        }
        Some(name) if name.eq_ignore_ascii_case("Socket") => {
            no(Reason::Choice.for_tcp(format!("{setting} asks for sockets"), "unset it"))
        }
        Some(name) if OWN_NAMES.iter().any(|it| it.eq_ignore_ascii_case(name)) => {
            Network::Verbs { is_demanded: true }
        }
        _ => through_plugin(settings, plugin, facts),
    }
}

fn through_plugin<'a>(settings: &NcclSettings, plugin: &'a Plugin, facts: &Facts) -> Network<'a> {
    let is_named = settings.text(NETWORK).is_some();
    if is_on_efa(facts)
        && let Some(fault) = libfabric::kept_from_rdma(facts)
    {
        return Network::Other(Outcome::No(fault.fatal_if(is_named)));
    }
    Network::Other(match plugin {
        Plugin::None(why) if is_named => Outcome::No(Reason::Mistake.for_error(
            format!("{} names a plugin, and {why}", settings.shown(NETWORK)),
            "unset it, or put the plugin's directory into LD_LIBRARY_PATH",
        )),
        Plugin::None(why) if is_on_efa(facts) => Outcome::No(Reason::Lack.for_tcp(
            format!("EFA takes a plugin, and {why}"),
            "install aws-ofi-nccl, and name it in NCCL_NET_PLUGIN",
        )),
        Plugin::ForVerbs(name) if !settings.is_on("NCCL_IBEXT_DISABLE") => {
            return Network::LikeVerbs(name);
        }
        Plugin::None(_) | Plugin::ForVerbs(_) => return Network::Verbs { is_demanded: false },
        Plugin::Other(name, libfabric) if is_on_efa(facts) && libfabric.reply.is_ok() => {
            match libfabric.outcome(facts, &|_| true) {
                Outcome::Rdma(provider) => Outcome::Rdma(format!(
                    "through the plugin {}, libfabric and {provider}",
                    quote(name)
                )),
                other => other,
            }
        }
        Plugin::Other(name, _) => Outcome::Unknown(format!("its plugin {} decides", quote(name))),
        Plugin::Unknown(why) => Outcome::Unknown(why.clone()),
    })
}
