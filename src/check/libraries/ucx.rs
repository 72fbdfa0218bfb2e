//! UCX. It says itself which transports it has. Its settings serve only to explain that.

use std::collections::BTreeSet;

use super::asker::{Asker, Reply};
use super::copies::{Kind, LibraryCopy};
use super::ports::{
    JobPort, empty_gid_entries, names_of, no_active_port, ports_of, share_of, verbs_ports_of,
};
use super::usage::{Fault, Outcome, Reason, Usage};
use crate::check::facts::Facts;
use crate::check::probe::{Answer, Question};
use crate::phrase::{quote, quote_up_to};
use crate::policy::Requirement;

pub(super) const KIND: Kind = Kind {
    names: &[("libucp", 0)],
    last_resorts: &["/opt/hpcx/ucx/lib"],
};
const TRANSPORTS: &str = "UCX_TLS";
const DEVICES: &str = "UCX_NET_DEVICES";
const GID_INDEX: &str = "UCX_IB_GID_INDEX";
/// The transports that use verbs, and their aliases, start with one of these.
const VERBS_TRANSPORTS: [&str; 7] = ["all", "ib", "rc", "dc", "ud", "srd", "gga"];

pub(super) fn ask(copy: &LibraryCopy, asker: &Asker) -> Reply {
    asker.ask(copy, Question::ucx)
}

pub(super) fn tell(copy: &LibraryCopy, reply: &Reply, facts: &Facts) -> Usage {
    let has_settings = facts.variables.has_settings_for("UCX_");
    let answer = reply.as_ref().ok();
    let ports = answer.map(|it| used_ports(it, facts)).unwrap_or_default();
    Usage {
        version: answer.and_then(Answer::version),
        ports: ports.iter().map(|it| it.used_with(None)).collect(),
        ..Usage::new(
            Requirement::Ucx,
            "UCX",
            copy,
            has_settings,
            outcome(reply, facts),
        )
    }
}

pub(super) fn outcome(reply: &Reply, facts: &Facts) -> Outcome {
    let settings = Settings {
        facts,
        answer: reply.as_ref().ok(),
    };
    let answer = match reply {
        Ok(answer) => answer,
        Err(why) => {
            let certain = settings
                .no_port()
                .or_else(|| settings.no_gid(&settings.ports_left()));
            return certain.map_or_else(|| Outcome::Unknown(why.clone()), Outcome::No);
        }
    };
    let ports = used_ports(answer, facts);
    if !ports.is_empty() {
        let share = share_of(ports.len(), facts);
        return settings
            .no_gid(&ports)
            .map_or(Outcome::Rdma(share), Outcome::No);
    }
    let has_started = answer.remarks.iter().any(|line| line == "# UCP context");
    let fault = settings
        .no_port()
        .or_else(|| no_active_port(facts))
        .unwrap_or_else(|| lack(answer, has_started, &settings));
    Outcome::No(fault.fatal_if(!has_started))
}

/// Each transport with its device, from lines such as `# resource 6 : md 4 dev 5 flags -- rc_verbs/rxe0:1`.
/// One that only helps to set up another has the flag `a`, and is left out.
pub(super) fn resources(answer: &Answer) -> impl Iterator<Item = (&str, &str)> {
    answer
        .remarks
        .iter()
        .filter_map(|line| match Vec::from_iter(line.split_whitespace())[..] {
            ["#", "resource", .., "flags", flags, name] if !flags.contains('a') => {
                name.split_once('/')
            }
            _ => None,
        })
}

fn used_ports<'a>(answer: &Answer, facts: &Facts<'a>) -> Vec<JobPort<'a>> {
    let devices = BTreeSet::from_iter(resources(answer).map(|(_, device)| device));
    let mut ports = ports_of(facts);
    ports.retain(|port| devices.contains(port.label().as_str()));
    ports
}

/// For a UCX whose settings leave it a port.
fn lack(answer: &Answer, has_started: bool, settings: &Settings) -> Fault {
    let is_verbs_module = |line: &String| {
        matches!(
            Vec::from_iter(line.split_whitespace())[..],
            ["#", "component", .., "ib"]
        )
    };
    if has_started && !answer.remarks.iter().any(is_verbs_module) {
        let remedy = "use a UCX that was built with verbs, and install the rdma-core that it needs";
        return Reason::Lack.for_tcp("this build has no verbs module, or cannot load it", remedy);
    }
    let complaint = |level| {
        answer
            .remarks
            .iter()
            .find_map(|line| Some(line.split_once(level)?.1.trim()))
    };
    let says = complaint("UCX  WARN").or_else(|| complaint("UCX  ERROR"));
    let says = says.map_or_else(String::new, |text| {
        format!(" (it says {})", quote_up_to(text, 160))
    });
    let mut narrowing = [TRANSPORTS, DEVICES].into_iter();
    match narrowing.find(|name| !matches!(settings.value(name), "" | "all")) {
        Some(name) => Reason::Mistake.for_tcp(
            format!("with {} it finds no port{says}", settings.shown(name)),
            "unset that",
        ),
        None => Reason::Lack.for_tcp(
            format!("it finds no port that it can use{says}"),
            "see `ucx_info -d`",
        ),
    }
}

struct Settings<'a> {
    facts: &'a Facts<'a>,
    answer: Option<&'a Answer>,
}

impl<'a> Settings<'a> {
    /// UCX prints the values that it has taken from its files.
    fn value(&self, name: &str) -> &str {
        let printed = |line: &'a String| line.strip_prefix(name)?.strip_prefix('=');
        let of_file = || self.answer?.remarks.iter().find_map(printed);
        self.facts
            .variables
            .literal(name)
            .or_else(of_file)
            .unwrap_or_default()
    }

    fn shown(&self, name: &str) -> String {
        let place = if self.facts.variables.literal(name).is_some() {
            ""
        } else {
            " in a ucx.conf"
        };
        format!("{name}={}{place}", quote(self.value(name)))
    }

    /// Only what holds for every release.
    fn no_port(&self) -> Option<Fault> {
        let ports = verbs_ports_of(self.facts);
        let transports = self.value(TRANSPORTS);
        if !keeps_verbs(transports) {
            let is_meant =
                transports.starts_with('^') || transports.split(',').any(|it| it == "tcp");
            let reason = if is_meant {
                Reason::Choice
            } else {
                Reason::Mistake
            };
            let cause = format!("{} leaves no RDMA transport", self.shown(TRANSPORTS));
            return Some(reason.for_tcp(cause, "unset it, or add rc"));
        }
        if ports.is_empty() || !self.ports_left().is_empty() {
            return None;
        }
        // An RDMA port has a number. A name without one is an interface, for TCP.
        let devices = self.value(DEVICES);
        let reason = if devices.contains(':') && !devices.starts_with('^') {
            Reason::Mistake
        } else {
            Reason::Choice
        };
        let cause = format!(
            "{} leaves none of {}",
            self.shown(DEVICES),
            names_of(&ports)
        );
        Some(reason.for_tcp(cause, "unset it, or name one of these"))
    }

    /// Releases differ on patterns, ranges and a name without its port, so each of those may match.
    fn ports_left(&self) -> Vec<JobPort<'a>> {
        let list = self.value(DEVICES);
        let mut ports = verbs_ports_of(self.facts);
        ports.retain(|port| match list.strip_prefix('^') {
            Some(excluded) => !excluded.split(',').any(|entry| entry == port.label()),
            None => list.split(',').any(|entry| {
                list.is_empty()
                    || entry.contains(['*', '?', '['])
                    || ["all", port.name(), &port.label()].contains(&entry)
            }),
        });
        ports
    }

    /// UCX looks at the entry only once it connects.
    fn no_gid(&self, ports: &[JobPort]) -> Option<Fault> {
        let index = self.facts.variables.literal(GID_INDEX)?.parse().ok();
        let active = Vec::from_iter(ports.iter().copied().filter(JobPort::is_active));
        empty_gid_entries(
            &self.shown(GID_INDEX),
            index.filter(|_| self.facts.is_connected)?,
            &active,
        )
    }
}

fn keeps_verbs(transports: &str) -> bool {
    if let Some(excluded) = transports.strip_prefix('^') {
        return !excluded.split(',').any(|name| name == "ib");
    }
    let uses_verbs = |name: &str| {
        let name = name.trim_start_matches('\\');
        VERBS_TRANSPORTS.iter().any(|start| name.starts_with(start))
    };
    transports.is_empty() || transports.split(',').any(uses_verbs)
}
