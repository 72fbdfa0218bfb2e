//! libfabric. Its choice is the first provider that it offers.

use super::asker::{Asker, Reply};
use super::copies::{Kind, LibraryCopy};
use super::ports::{is_on_efa, no_active_port};
use super::ucx;
use super::usage::{Fault, Outcome, Reason, Usage};
use crate::check::facts::Facts;
use crate::check::probe::{Answer, Question};
use crate::phrase::{quote, shortened};
use crate::policy::Requirement;

pub(super) const KIND: Kind = Kind {
    names: &[("libfabric", 1)],
    last_resorts: &["/opt/amazon/efa/lib", "/opt/amazon/efa/lib64"],
};
const PROVIDERS: &str = "FI_PROVIDER";
const OVER_RDMA: [&str; 7] = ["verbs", "efa", "psm", "psm2", "opx", "cxi", "gni"];
const OVER_SOCKETS: [&str; 4] = ["tcp", "net", "sockets", "udp"];
const OVER_UCX: [&str; 2] = ["mlx", "ucx"];
const WITHIN_A_NODE: [&str; 2] = ["shm", "sm2"];

pub(crate) struct Asked {
    pub reply: Reply,
    /// From the UCX that a provider runs on, if one does.
    of_ucx: Option<Reply>,
}

pub(super) fn ask(copy: &LibraryCopy, asker: &Asker) -> Asked {
    ask_with(Question::libfabric, copy, asker)
}

pub(super) fn ask_with(question: fn(&str) -> Question, copy: &LibraryCopy, asker: &Asker) -> Asked {
    let reply = asker.ask(copy, question);
    let uses_ucx = |answer| offers(answer).any(|(provider, _)| OVER_UCX.contains(&provider));
    let question = Question::ucx("libucp.so.0").looking_first_in(&copy.directories);
    Asked {
        of_ucx: reply
            .as_ref()
            .is_ok_and(uses_ucx)
            .then(|| asker.ask_in_full(&question)),
        reply,
    }
}

pub(super) fn tell(copy: &LibraryCopy, asked: &Asked, facts: &Facts) -> Usage {
    let has_settings = facts.variables.has_settings_for("FI_");
    let outcome = asked.outcome(facts, &|_| true);
    let is_missing = copy.path.is_none() && facts.witness.final_root().is_some();
    let warning = "the job has no libfabric, without which NCCL and MPI cannot use EFA; \
                   install AWS's EFA software, and aws-ofi-nccl for NCCL";
    Usage {
        warnings: Vec::from_iter((is_missing && is_on_efa(facts)).then(|| warning.to_owned())),
        version: asked.reply.as_ref().ok().and_then(Answer::version),
        ..Usage::new(
            Requirement::Libfabric,
            "libfabric",
            copy,
            has_settings,
            outcome,
        )
    }
}

/// Each provider that reaches other nodes, with a domain. `verbs;ofi_rxm` counts as `verbs`.
pub(super) fn offers(answer: &Answer) -> impl Iterator<Item = (&str, &str)> {
    let offers = answer
        .offers
        .iter()
        .map(|(provider, domain)| (core_of(provider), domain.as_str()));
    offers.filter(|(provider, _)| !WITHIN_A_NODE.contains(provider))
}

pub(super) fn core_of(provider: &str) -> &str {
    provider.split(';').next().unwrap_or_default()
}

pub(super) fn is_over_sockets(provider: &str) -> bool {
    OVER_SOCKETS
        .iter()
        .any(|it| it.eq_ignore_ascii_case(core_of(provider)))
}

impl Asked {
    /// For a program that takes the first provider for which `is_acceptable` holds.
    pub(super) fn outcome(&self, facts: &Facts, is_acceptable: &dyn Fn(&str) -> bool) -> Outcome {
        let answer = match &self.reply {
            Ok(answer) => answer,
            Err(why) => {
                return kept_from_rdma(facts)
                    .map_or_else(|| Outcome::Unknown(why.clone()), Outcome::No);
            }
        };
        let Some((provider, domain)) = offers(answer).find(|(provider, _)| is_acceptable(provider))
        else {
            return Outcome::No(why_no_rdma(facts).fatal_if(true));
        };
        let is_a_device = facts.devices.iter().any(|it| it.name() == Some(domain));
        let name = format!("its provider {}", shortened(provider, 40));
        match &self.of_ucx {
            Some(reply) if OVER_UCX.contains(&provider) => match ucx::outcome(reply, facts) {
                Outcome::Rdma(ports) => Outcome::Rdma(format!("{name}, on {ports}")),
                other => other,
            },
            _ if OVER_RDMA.contains(&provider) || is_a_device => Outcome::Rdma(name),
            _ if is_over_sockets(provider) => Outcome::No(why_no_rdma(facts)),
            _ => Outcome::Unknown(format!("{name} may use RDMA or TCP")),
        }
    }
}

/// Only what holds for every build.
pub(super) fn kept_from_rdma(facts: &Facts) -> Option<Fault> {
    let list = facts
        .variables
        .literal(PROVIDERS)
        .filter(|it| !it.is_empty())?;
    let names = || list.trim_start_matches('^').split(',').map(core_of);
    let excludes = list.starts_with('^');
    let has_only_sockets =
        !excludes && names().all(|it| is_over_sockets(it) || WITHIN_A_NODE.contains(&it));
    let leaves_efa_out =
        is_on_efa(facts) && names().any(|it| it.eq_ignore_ascii_case("efa")) == excludes;
    let reason = if has_only_sockets || excludes {
        Reason::Choice
    } else {
        Reason::Mistake
    };
    (has_only_sockets || leaves_efa_out).then(|| leaves_no_provider(reason, list))
}

fn why_no_rdma(facts: &Facts) -> Fault {
    let list = facts.variables.literal(PROVIDERS).unwrap_or_default();
    let own_provider = if is_on_efa(facts) { "efa" } else { "verbs" };
    let names_it = list
        .trim_start_matches('^')
        .split(',')
        .any(|it| core_of(it).eq_ignore_ascii_case(own_provider));
    kept_from_rdma(facts)
        .or_else(|| no_active_port(facts))
        .unwrap_or_else(|| match (list.starts_with('^'), names_it) {
            (true, true) => leaves_no_provider(Reason::Choice, list),
            (false, false) if !list.is_empty() => leaves_no_provider(Reason::Mistake, list),
            _ if is_on_efa(facts) => Reason::Lack.for_tcp(
                "libfabric has no efa provider that works",
                "install AWS's EFA software",
            ),
            _ => Reason::Lack.for_tcp(
                "libfabric has no verbs provider that works",
                "that takes librdmacm, /dev/infiniband/rdma_cm and an IP address on the port",
            ),
        })
}

fn leaves_no_provider(reason: Reason, list: &str) -> Fault {
    reason.for_tcp(
        format!(
            "{PROVIDERS}={} leaves no provider for these devices",
            quote(list)
        ),
        "unset it",
    )
}
