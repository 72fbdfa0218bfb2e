//! The network and the ports that NCCL will take.

use super::bootstrap::no_interface;
use super::gid::{GidRule, unfit_pkeys};
use super::inquiry::{Asked, OWN_LIBIBVERBS};
use super::plugin::{Plugin, is_rccl};
use super::settings::{DEVICES, NcclSettings};
use crate::check::facts::Facts;
use crate::check::failure::DEVICES_SHOWN;
use crate::check::libibverbs::{INSTALL_RDMA_CORE, LIBIBVERBS, fault_of};
use crate::check::libraries::copies::LibraryCopy;
use crate::check::libraries::libfabric;
use crate::check::libraries::ports::{
    JobPort, has_efa, names_of, no_active_port, share_of, verbs_ports_of,
};
use crate::check::libraries::usage::{Fault, Outcome, Reason, Usage};
use crate::check::probe::Answer;
use crate::host::{Fact, Link};
use crate::phrase::{first_few, quote};
use crate::policy::Requirement;

const NETWORK: &str = "NCCL_NET";
/// NCCL has room for no more.
const MOST_PORTS: usize = 32;

pub(crate) fn tell(copy: &LibraryCopy, asked: &Asked, facts: &Facts) -> Usage {
    let model = Model {
        facts,
        asked,
        settings: &asked.settings,
        gids: GidRule::of(&asked.settings),
    };
    let name = if is_rccl(copy) { "RCCL" } else { "NCCL" };
    let usage_with = |outcome| Usage {
        version: asked.release.map(|it| it.to_string()),
        ..Usage::new(
            Requirement::Nccl,
            name,
            copy,
            !asked.settings.is_empty(),
            outcome,
        )
    };
    match (model.other_network(), model.verbs_ports()) {
        (None, Ok(ports)) => Usage {
            ports: ports
                .iter()
                .map(|it| it.used_with(model.gids.index_on(it)))
                .collect(),
            warnings: model.warnings(&ports),
            ..usage_with(Outcome::Rdma(model.description(ports.len())))
        },
        (None, Err(fault)) => Usage {
            warnings: match (model.listed_ports(&verbs_ports_of(facts)), fault.reason) {
                (Ok(ports), Reason::Lack) => model.warnings(&ports),
                (Ok(ports), Reason::Mistake) => Vec::from_iter(mixed_links(&ports)),
                _ => Vec::new(),
            },
            ..usage_with(Outcome::No(fault.fatal_if(model.names_network("IB"))))
        },
        // A plugin that cannot be judged may read the same settings.
        (Some(unknown @ Outcome::Unknown(_)), Err(fault)) if fault.reason != Reason::Lack => {
            Usage {
                warnings: vec![format!(
                    "{}, unless a plugin knows better; {}",
                    fault.cause, fault.remedy
                )],
                ..usage_with(unknown)
            }
        }
        (Some(outcome), _) => usage_with(outcome),
    }
}

struct Model<'a> {
    facts: &'a Facts<'a>,
    asked: &'a Asked,
    settings: &'a NcclSettings,
    gids: GidRule,
}

impl<'a> Model<'a> {
    /// `None` if it is up to NCCL's own transport for verbs, or to a plugin that is like it.
    fn other_network(&self) -> Option<Outcome> {
        let is_in_jobs_network = self.facts.witness.root_for_probe().is_ok();
        if is_in_jobs_network && let Some(fault) = no_interface(self.settings) {
            return Some(Outcome::No(fault));
        }
        let setting = self.settings.shown(NETWORK);
        if self.names_network("Socket") {
            return Some(Outcome::No(
                Reason::Choice.for_tcp(format!("{setting} asks for sockets"), "unset it"),
            ));
        } else if self.names_network("") {
            return Some(Outcome::No(
                Reason::Mistake.for_error(format!("{setting} names no network"), "unset it"),
            ));
        } else if self.names_network("IB") {
            return None;
        }

        let is_named = self.settings.text(NETWORK).is_some();
        let is_for_efa = has_efa(self.facts) && verbs_ports_of(self.facts).is_empty();
        if is_for_efa && let Some(fault) = libfabric::kept_from_rdma(self.facts) {
            return Some(Outcome::No(fault.fatal_if(is_named)));
        }
        Some(match &self.asked.plugin {
            Plugin::None(complaint) if is_named => Outcome::No(Reason::Mistake.for_error(
                format!("{setting} names a plugin, and {}", none_loads(complaint)),
                "unset it, or put the plugin's directory into LD_LIBRARY_PATH",
            )),
            Plugin::None(complaint) if is_for_efa => Outcome::No(Reason::Lack.for_tcp(
                format!("EFA takes a plugin, and {}", none_loads(complaint)),
                "install aws-ofi-nccl, and put its directory into LD_LIBRARY_PATH",
            )),
            Plugin::ForVerbs(name) if is_for_efa => Outcome::No(Reason::Lack.for_tcp(
                format!("its plugin {} cannot drive EFA", quote(name)),
                "install aws-ofi-nccl, and name it in NCCL_NET_PLUGIN",
            )),
            Plugin::None(_) | Plugin::ForVerbs(_) => return None,
            Plugin::Other(name, libfabric) if has_efa(self.facts) && libfabric.reply.is_ok() => {
                match libfabric.outcome(self.facts, &|_| true) {
                    Outcome::Rdma(provider) => Outcome::Rdma(format!(
                        "through the plugin {}, libfabric and {provider}",
                        quote(name)
                    )),
                    other => other,
                }
            }
            Plugin::Other(name, _) => {
                Outcome::Unknown(format!("its plugin {} decides", quote(name)))
            }
            Plugin::Unknown(why) => Outcome::Unknown(why.clone()),
        })
    }

    fn names_network(&self, name: &str) -> bool {
        self.settings
            .text(NETWORK)
            .is_some_and(|it| it.eq_ignore_ascii_case(name))
    }

    /// The name of the plugin that stands in for NCCL's own transport.
    fn verbs_plugin(&self) -> Option<&str> {
        match &self.asked.plugin {
            Plugin::ForVerbs(name)
                if !self.names_network("IB") && !self.settings.is_on("NCCL_IBEXT_DISABLE") =>
            {
                Some(name)
            }
            _ => None,
        }
    }

    fn verbs_ports(&self) -> Result<Vec<JobPort<'a>>, Fault> {
        const DISABLE: &str = "NCCL_IB_DISABLE";
        let all = verbs_ports_of(self.facts);
        if self.settings.is_on(DISABLE) && self.verbs_plugin().is_none() && !all.is_empty() {
            return Err(Reason::Choice.for_tcp(
                format!("{} turns verbs off", self.settings.shown(DISABLE)),
                "unset it",
            ));
        }
        let mut ports = self.listed_ports(&all)?;
        if self.facts.is_connected
            && let Some(fault) = self.gids.empty_entries(self.settings, &ports)
        {
            return Err(fault);
        }
        if let Some(fault) = unfit_pkeys(self.settings, &ports) {
            return Err(fault);
        }
        if let Some(answer) = &self.asked.libibverbs {
            let wanted = ports.clone();
            ports.retain(|it| answer.lists(Some(it.name())) && !answer.closed.contains(it.name()));
            if ports.is_empty() {
                return Err(self.fault_of_libibverbs(answer, &wanted));
            }
        }
        ports.truncate(MOST_PORTS);
        Ok(ports)
    }

    /// The active ones that `NCCL_IB_HCA` leaves.
    fn listed_ports(&self, all: &[JobPort<'a>]) -> Result<Vec<JobPort<'a>>, Fault> {
        let list = self.settings.devices();
        let listed = Vec::from_iter(
            all.iter()
                .copied()
                .filter(|it| list.takes(it.name(), Some(it.port.number))),
        );
        let active = Vec::from_iter(listed.iter().copied().filter(JobPort::is_active));
        let setting = self.settings.shown(DEVICES);
        if !active.is_empty() {
            Ok(active)
        } else if listed.is_empty() && !all.is_empty() {
            Err(Reason::Mistake.for_tcp(
                format!("{setting} leaves none of {}", names_of(all)),
                "unset it, or name one of these",
            ))
        } else if all.iter().any(JobPort::is_active) {
            let cause = format!(
                "{setting} leaves only ports that are down: {}",
                names_of(&listed)
            );
            let remedy = format!(
                "repair those, or name one of {}",
                names_of(all.iter().filter(|it| it.is_active()))
            );
            Err(Reason::Mistake.for_tcp(cause, remedy).of_the_node())
        } else {
            let for_efa = || {
                Reason::Lack.for_tcp(
                    "its own transport cannot drive EFA",
                    "use aws-ofi-nccl, and unset NCCL_NET",
                )
            };
            Err(no_active_port(self.facts).unwrap_or_else(for_efa))
        }
    }

    fn fault_of_libibverbs(&self, answer: &Answer, ports: &[JobPort]) -> Fault {
        let devices = Vec::from_iter(ports.iter().map(|it| it.device));
        if answer.is_absent() {
            let remedy = format!("{INSTALL_RDMA_CORE}, or add its directory to LD_LIBRARY_PATH");
            return Reason::Lack
                .for_tcp(format!("there is no {LIBIBVERBS} where it looks"), remedy);
        }
        let Some(fault) = fault_of(answer, &devices) else {
            let cause = format!("{} cannot be opened", names_of(ports));
            return Reason::Lack
                .for_tcp(cause, "check the rdma cgroup's hca_handle and dmesg")
                .of_the_node();
        };
        match self.asked.uses_own_libibverbs {
            true => Reason::Mistake.for_tcp(
                format!("{OWN_LIBIBVERBS} is set, and {}", fault.cause),
                "unset it",
            ),
            false => Reason::Lack.for_tcp(fault.cause, fault.remedy),
        }
    }

    fn description(&self, port_count: usize) -> String {
        let share = share_of(port_count, self.facts);
        match self.verbs_plugin() {
            Some(name) => format!("{share}, through the plugin {}", quote(name)),
            None => share,
        }
    }

    fn warnings(&self, ports: &[JobPort]) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.names_in_vain());
        warnings.extend(mixed_links(ports));
        if self.facts.is_connected {
            warnings.extend(self.gids.warnings(ports));
        }
        if let Some(lack) = self.asked.unloadable.as_ref().and_then(Answer::lack) {
            warnings.push(format!(
                "NCCL passes over {}, since {lack}; unset it",
                self.settings.shown(OWN_LIBIBVERBS)
            ));
        }
        warnings
    }

    fn names_in_vain(&self) -> Option<String> {
        let all = verbs_ports_of(self.facts);
        let ports = Vec::from_iter(all.iter().map(|it| (it.name(), it.port.number)));
        let names = self.settings.devices().names_in_vain(&ports);
        (!names.is_empty()).then(|| {
            format!(
                "{DEVICES} names {}, which the job does not have; it has {}",
                first_few(names.into_iter().map(quote), DEVICES_SHOWN),
                names_of(&all)
            )
        })
    }
}

fn none_loads(complaint: &Option<String>) -> String {
    complaint.as_ref().map_or("none is found".to_owned(), |it| {
        format!("the one that is there does not load: {it}")
    })
}

fn mixed_links(ports: &[JobPort]) -> Option<String> {
    let infiniband = ports
        .iter()
        .find(|it| it.port.link() == Fact::Known(Link::InfiniBand))?;
    let roce = ports.iter().find(|it| it.port.is_roce())?;
    Some(format!(
        "InfiniBand ({}) and RoCE ({}) are given together, and NCCL fails if it pairs one with the \
         other; select link=ib or link=ethernet",
        infiniband.name(),
        roce.name()
    ))
}
