//! What a copy of NCCL will use.

use super::inquiry::Asked;
use super::network::{Network, network_of};
use super::plugin::is_rccl;
use super::verbs::VerbsModel;
use crate::check::facts::Facts;
use crate::check::libraries::copies::LibraryCopy;
use crate::check::libraries::ports::share_of;
use crate::check::libraries::usage::{Outcome, Reason, Usage};
use crate::phrase::quote;
use crate::policy::Requirement;

pub(crate) fn tell(copy: &LibraryCopy, asked: &Asked, facts: &Facts) -> Usage {
    let name = if is_rccl(copy) { "RCCL" } else { "NCCL" };
    let usage_with = |outcome, warnings| Usage {
        version: asked.release.map(|it| it.to_string()),
        warnings,
        ..Usage::new(
            Requirement::Nccl,
            name,
            copy,
            asked.settings.has_any(),
            outcome,
        )
    };
    let model = VerbsModel::of(asked, facts);
    let (plugin, is_demanded) = match network_of(&asked.settings, &asked.plugin, facts) {
        Network::Verbs { is_demanded } => (None, is_demanded),
        Network::LikeVerbs(plugin) => (Some(plugin), false),
        Network::Other(unknown @ Outcome::Unknown(_)) => {
            // A plugin that cannot be judged may read the same settings.
            let fault = model
                .ports(true)
                .err()
                .filter(|it| it.reason != Reason::Lack);
            let warning = fault
                .map(|it| format!("{}, unless a plugin knows better; {}", it.cause, it.remedy));
            return usage_with(unknown, Vec::from_iter(warning));
        }
        Network::Other(outcome) => return usage_with(outcome, Vec::new()),
    };
    let ports = match model.ports(plugin.is_none()) {
        Ok(ports) => ports,
        Err(fault) => {
            let warnings = model.warnings_beside(&fault);
            return usage_with(Outcome::No(fault.fatal_if(is_demanded)), warnings);
        }
    };
    let mut description = share_of(ports.len(), facts);
    description.extend(plugin.map(|name| format!(", through the plugin {}", quote(name))));
    description.extend(
        copy.path
            .is_none()
            .then_some(", by its settings: no file of it was found"),
    );
    Usage {
        ports: ports
            .iter()
            .map(|it| it.used_with(model.gids.index_on(it.port)))
            .collect(),
        libibverbs: asked
            .libibverbs
            .as_ref()
            .map(|it| (it.asked_as.clone(), copy.directories.clone())),
        ..usage_with(Outcome::Rdma(description), model.warnings(&ports))
    }
}
