//! The ports that NCCL's own transport for verbs will take.

use super::gid::{GidRule, unfit_pkeys};
use super::inquiry::{Asked, OWN_LIBIBVERBS};
use super::settings::{DEVICES, NcclSettings};
use crate::check::facts::Facts;
use crate::check::failure::DEVICES_SHOWN;
use crate::check::libibverbs::{INSTALL_RDMA_CORE, LIBIBVERBS, fault_of};
use crate::check::libraries::ports::{JobPort, names_of, no_active_port, verbs_ports_of};
use crate::check::libraries::usage::{Fault, Reason};
use crate::check::probe::Answer;
use crate::host::{Fact, Link};
use crate::phrase::{first_few, quote};

/// NCCL has room for no more.
const MOST_PORTS: usize = 32;

pub(super) struct VerbsModel<'a> {
    facts: &'a Facts<'a>,
    asked: &'a Asked,
    settings: &'a NcclSettings,
    pub gids: GidRule,
}

impl<'a> VerbsModel<'a> {
    pub(super) fn of(asked: &'a Asked, facts: &'a Facts<'a>) -> Self {
        Self {
            facts,
            asked,
            settings: &asked.settings,
            gids: GidRule::of(&asked.settings),
        }
    }

    /// `heeds_switch` is off for a plugin that ignores `NCCL_IB_DISABLE`.
    pub(super) fn ports(&self, heeds_switch: bool) -> Result<Vec<JobPort<'a>>, Fault> {
        const DISABLE: &str = "NCCL_IB_DISABLE";
        let all = verbs_ports_of(self.facts);
        if self.settings.is_on(DISABLE) && heeds_switch && !all.is_empty() {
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
        let without_gid = self.without_gid(&ports);
        if without_gid.len() == ports.len() {
            let cause = format!("{} can send from no GID", names_of(&ports));
            return Err(Reason::Lack
                .for_error(cause, "see `rdma-hook check gid`")
                .of_the_node());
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

    /// NCCL takes these too, and fails once it connects one. It cannot connect iWARP at all.
    fn without_gid(&self, ports: &[JobPort<'a>]) -> Vec<JobPort<'a>> {
        let cannot_send = |it: &JobPort| {
            let is_unusable =
                it.port.is_roce() && it.port.gid().known().is_some_and(|gid| !gid.is_usable());
            it.port.is_iwarp() || (is_unusable && self.facts.is_connected)
        };
        ports.iter().copied().filter(cannot_send).collect()
    }

    /// For a job that has `fault`, and would meet these next.
    pub(super) fn warnings_beside(&self, fault: &Fault) -> Vec<String> {
        match (self.listed_ports(&verbs_ports_of(self.facts)), fault.reason) {
            (Ok(ports), Reason::Lack) => self.warnings(&ports),
            (Ok(ports), Reason::Mistake) => Vec::from_iter(mixed_links(&ports)),
            _ => Vec::new(),
        }
    }

    pub(super) fn warnings(&self, ports: &[JobPort<'a>]) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.names_in_vain());
        warnings.extend(mixed_links(ports));
        let without_gid = self.without_gid(ports);
        if (1..ports.len()).contains(&without_gid.len()) {
            warnings.push(format!(
                "NCCL would also take {}, which can send from no GID; leave that out of {DEVICES}",
                names_of(&without_gid)
            ));
        }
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
