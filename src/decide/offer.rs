//! What a CDI spec offers: a view for each name that a container can ask for.

use std::collections::BTreeMap;

use anyhow::Result;

use super::choose::given_or_skipped;
use super::{Access, Decision, Outcome, Passed, Policy, ProblemKind, Row, View, shortfall};
use crate::host::{Device, Host};
use crate::selection::Match;

pub struct Offers<'a> {
    /// Every usable device within the policy's `allow`.
    pub everything: Decision<'a>,
    /// `all`, the RDMA names, the addresses and the policy's groups, in this order.
    pub by_name: Vec<Offer<'a>>,
}

pub struct Offer<'a> {
    pub name: &'a str,
    pub view: View<'a>,
}

impl<'a> Offers<'a> {
    /// Nothing is refused here: `finish` judges what is unavailable when a container starts.
    pub fn of(host: &'a Host, policy: &'a Policy) -> Result<Self> {
        let nothing = Passed::default();
        let access = Access::for_cdi(&nothing, policy);
        let everything = everything_allowed(host, policy, &access)?;
        let offered = everything
            .rows
            .iter()
            .filter(|row| row.outcome == Outcome::Given);
        let offered: Vec<_> = offered.map(|row| row.device).collect();

        let mut sets = vec![("all", offered.clone())];
        let mut by_address: BTreeMap<&str, Vec<&Device>> = BTreeMap::new();
        for device in offered {
            sets.extend(device.name().map(|name| (name, vec![device])));
            if !device.function.is_parentless() {
                by_address
                    .entry(device.function.address())
                    .or_default()
                    .push(device);
            }
        }
        sets.extend(by_address);
        sets.extend(policy.usable_members_of_groups(host)?);

        let mut by_name = Vec::new();
        for (name, devices) in sets {
            let rows: Vec<_> = devices
                .into_iter()
                .map(|device| Row::new(device, Outcome::Given))
                .collect();
            by_name.push(Offer {
                name,
                view: View::of(host, &rows, &access),
            });
        }
        Ok(Self {
            everything,
            by_name,
        })
    }
}

fn everything_allowed<'a>(
    host: &'a Host,
    policy: &Policy,
    access: &Access,
) -> Result<Decision<'a>> {
    let allowed = policy.allowed(host)?;
    let mut rows = Vec::new();
    for device in host.devices() {
        let outcome = match allowed.has(device) {
            Match::No => Outcome::NotAllowed,
            maybe => given_or_skipped(device, maybe),
        };
        rows.push(Row::new(device, outcome));
    }
    let view = View::of(host, &rows, access);
    let shortfall = if view.pins.is_empty() && host.has_rdma_hardware() {
        Some("the spec offers no device; `rdma-hook plan all` tells why".to_owned())
    } else {
        shortfall::skipped(&rows)
    };
    let mut problems =
        Vec::from_iter(shortfall.map(|message| ProblemKind::Shortfall.saying(message)));
    problems.extend(shortfall::faulty_nodes(&view));
    Ok(Decision::new(rows, view, problems))
}
