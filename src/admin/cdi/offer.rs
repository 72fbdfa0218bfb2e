//! What a CDI spec offers: a view for each name that a container can ask for.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::host::{Device, Host};
use crate::phrase::{joined, quote};
use crate::policy::Policy;
use crate::selection::{Author, Evaluator, Match, Part, Term, Viewpoint};
use crate::start::decide::{Access, Outcome, Row, is_candidate, skipped_among};
use crate::start::request::Passed;
use crate::start::view::View;

pub(crate) struct Offers<'a> {
    /// Every usable device within the policy's `allow`.
    pub everything: View<'a>,
    /// `all`, the RDMA names, the addresses, the policy's groups and `near-gpuN`, in this order.
    pub by_name: Vec<Offer<'a>>,
    /// Whether the policy has requirements for every container.
    pub are_all_judged: bool,
    pub warnings: Vec<String>,
}

pub(crate) struct Offer<'a> {
    pub name: String,
    pub view: View<'a>,
}

impl<'a> Offers<'a> {
    /// Nothing is refused here: `finish` judges what is unavailable when a container starts.
    pub(crate) fn of(host: &'a Host, policy: &'a Policy) -> Result<Self> {
        let nothing = Passed::default();
        let access = Access::for_cdi(&nothing, policy);
        let rows = everything_allowed(host, policy)?;
        let everything = View::of(host, &rows, &access);
        let offered = rows.iter().filter(|row| row.outcome == Outcome::Given);
        let offered: Vec<_> = offered.map(|row| row.device).collect();

        let mut networks = offered.clone();
        networks.retain(|device| !host.manages_nvswitches(device));
        let mut sets = vec![("all", networks)];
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
            by_name.push(Offer::of(name.to_owned(), host, devices, &access));
        }

        let mut warnings = Vec::from_iter(left_out(host, &rows, &everything));
        for (name, selection) in policy.groups.iter() {
            if policy.groups.depends_on_gpus(selection) {
                warnings.push(format!(
                    "in the spec, the group {} is near to all of the node's GPUs; for one GPU, \
                     ask for near-gpuN",
                    quote(name)
                ));
            }
        }
        match near_each_gpu(host, policy, &mut warnings) {
            Ok(sets) => {
                for (index, devices) in sets.into_iter().enumerate() {
                    by_name.push(Offer::of(
                        format!("near-gpu{index}"),
                        host,
                        devices,
                        &access,
                    ));
                }
            }
            Err(error) => warnings.push(format!("left near-gpuN out of the spec: {error:#}")),
        }
        Ok(Self {
            everything,
            by_name,
            are_all_judged: !policy.require.is_empty(),
            warnings,
        })
    }
}

impl<'a> Offer<'a> {
    fn of(name: String, host: &'a Host, devices: Vec<&'a Device>, access: &Access) -> Self {
        let mut rows = Vec::new();
        for device in devices {
            rows.push(Row::new(device, Outcome::Given));
        }
        Self {
            name,
            view: View::of(host, &rows, access),
        }
    }
}

/// What `near=gpus` would give a container that has just that GPU.
fn near_each_gpu<'a>(
    host: &'a Host,
    policy: &Policy,
    warnings: &mut Vec<String>,
) -> Result<Vec<Vec<&'a Device>>> {
    let allowed = policy.allowed(host)?;
    let is_within_reach = |device: &Device| is_candidate(device, &allowed);
    let term = Term {
        text: String::new(),
        parts: vec![Part::NearGpus],
    };

    let mut sets = Vec::new();
    let mut doubts = BTreeSet::new();
    for gpu in host.gpus() {
        let gpus = std::slice::from_ref(&gpu.function);
        let viewpoint = Viewpoint::of_a_container(&is_within_reach, &|_| false, Some(gpus));
        let mut evaluator = Evaluator::new(host, &policy.groups, viewpoint);
        let mut hits = evaluator.hits(&term, Author::Administrator)?;
        hits.retain(|hit| hit.matched == Match::Yes && hit.device.is_usable());
        sets.push(hits.iter().map(|hit| hit.device).collect());
        doubts.extend(evaluator.take_near_trail().warnings);
    }
    warnings.extend(doubts);
    Ok(sets)
}

fn everything_allowed<'a>(host: &'a Host, policy: &Policy) -> Result<Vec<Row<'a>>> {
    let allowed = policy.allowed(host)?;
    let mut rows = Vec::new();
    for device in host.devices() {
        let outcome = match allowed.has(device) {
            Match::No => Outcome::NotAllowed,
            maybe => Outcome::given_or_skipped(device, maybe),
        };
        rows.push(Row::new(device, outcome));
    }
    Ok(rows)
}

fn left_out(host: &Host, rows: &[Row], view: &View) -> Option<String> {
    let shortfall = if view.pins.is_empty() && host.has_rdma_hardware() {
        Some("the spec offers no device; `rdma-hook plan all` tells why".to_owned())
    } else {
        skipped_among(rows, &[])
    };
    let line = joined(shortfall.into_iter().chain(view.warning()), "; ");
    (!line.is_empty()).then_some(line)
}
