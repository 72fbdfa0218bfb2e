//! The devices that jobs are meant to have. A fault of any other makes no node sick.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::admin::similar::{
    active_among, function_number, link_of, network_devices, similar_cards,
};
use crate::host::{Device, Function, Host, Link};
use crate::policy::Policy;
use crate::selection::{Evaluator, Match, Members, Selection, Viewpoint, selection_on_card};

/// What some of the policy's selections may stand for, within its `allow`.
pub(crate) struct Selected<'a> {
    policy: &'a Policy,
    selections: Vec<&'a Selection>,
    members: Vec<Members>,
    allowed: Members,
}

impl<'a> Selected<'a> {
    pub(crate) fn by(
        selections: Vec<&'a Selection>,
        host: &Host,
        policy: &'a Policy,
    ) -> Result<Self> {
        let viewpoint = Viewpoint::with_all_allocated();
        let mut evaluator = Evaluator::new(host, &policy.groups, viewpoint);
        let members = selections.iter().map(|it| evaluator.members(it));
        Ok(Self {
            members: members.collect::<Result<_>>()?,
            allowed: policy.allowed(host)?,
            policy,
            selections,
        })
    }

    pub(crate) fn has(&self, device: &Device) -> bool {
        self.allows(device) && self.members.iter().any(|it| it.has(device) != Match::No)
    }

    /// For a card that has no device.
    pub(super) fn may_include(&self, card: &Function) -> bool {
        let may_match = |selection: &Selection| {
            selection_on_card(selection, card, &self.policy.groups) != Match::No
        };
        may_match(&self.policy.allow) && self.selections.iter().copied().any(may_match)
    }

    fn allows(&self, device: &Device) -> bool {
        self.allowed.has(device) != Match::No
    }
}

pub(super) struct Meant<'a> {
    /// By `default`, `allow` or `[expect]`.
    pub selected: Selected<'a>,
    pub devices: Vec<&'a Device>,
}

impl<'a> Meant<'a> {
    pub(super) fn of(host: &'a Host, policy: &'a Policy) -> Result<Self> {
        let is_for_pods = policy.leaves_devices_to_plugin();
        let mut selections = Vec::from_iter(policy.default.as_ref().filter(|_| !is_for_pods));
        // To allow all, or all but some, is to say nothing of what jobs are meant to have.
        selections.extend((!policy.allow.starts_from_all()).then_some(&policy.allow));
        selections.extend(policy.expect.iter().map(|line| &line.selection));
        let selected = Selected::by(selections, host, policy)?;

        let mut devices = Vec::from_iter(host.devices());
        if is_for_pods {
            let evident = evidently_in_service(host);
            let is_named_card =
                |it: &Device| it.function.carved_from().is_none() && selected.has(it);
            devices.retain(|it| {
                is_named_card(it) || (selected.allows(it) && evident.contains(&it.index))
            });
        } else {
            devices.retain(|device| selected.has(device));
        }
        Ok(Self { selected, devices })
    }
}

/// Only a device plugin knows what it offers, and healthy nodes have uncabled ports and idle VFs that
/// are down. So a device counts, by its index, if it has VFs, or if those like it are up.
fn evidently_in_service(host: &Host) -> BTreeSet<usize> {
    let mut evident = BTreeSet::new();
    for similar in similar_cards(host, &network_devices(host)) {
        let mut same_ports = BTreeMap::<_, Vec<_>>::new();
        for device in similar.devices {
            let peers = same_ports.entry(function_number(device)).or_default();
            peers.push(device);
        }
        for peers in same_ports.into_values() {
            if active_among(&peers) * 2 > peers.len() {
                evident.extend(peers.iter().map(|it| it.index));
            }
        }
    }

    // An idle VF on Ethernet is down for as long as its interface is set down.
    let mut idle_vfs = BTreeMap::<_, Vec<_>>::new();
    for (vf, pf) in host.devices_with_their_pfs() {
        let Some(pf) = pf else { continue };
        evident.insert(pf.index);
        // A pod that has taken a VF's interface can set it up or down.
        let is_taken =
            vf.interfaces().or_empty().is_empty() && !pf.interfaces().or_empty().is_empty();
        if !is_taken && !vf.is_out_of_sight() {
            let kind = (link_of(vf).map(Link::name), vf.details().is_set_up);
            idle_vfs.entry(kind).or_default().push(vf);
        }
    }
    for peers in idle_vfs.into_values() {
        if active_among(&peers) * 2 >= peers.len() {
            evident.extend(peers.iter().map(|vf| vf.index));
        }
    }
    evident
}
