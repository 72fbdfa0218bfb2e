//! `doctor --health`: only what would hurt a job on this node, so that it may drain the node.

use anyhow::Result;

use super::check::{Check, Severity};
use super::finding::Finding;
use super::topology::uses_near;
use crate::host::{Device, Function, Host};
use crate::policy::Policy;
use crate::selection::{Evaluator, Match, Selection, Viewpoint, selection_on_card};

/// Keeps the findings that make the node sick, each as an error.
pub(crate) fn keep_what_hurts(
    findings: &mut Vec<Finding>,
    host: &Host,
    policy: &Policy,
) -> Result<()> {
    let meant = MeantDevices::of(host, policy)?;
    let has_nvswitches = findings
        .iter()
        .any(|it| it.check == Check::NvswitchManagement);
    findings.retain(|finding| {
        finding.severity != Severity::Note && hurts(finding, &meant, has_nvswitches)
    });
    for finding in findings {
        finding.severity = Severity::Error;
    }
    Ok(())
}

fn hurts(finding: &Finding, meant: &MeantDevices, has_nvswitches: bool) -> bool {
    use Check::*;
    let device = meant.device_of(finding);
    match finding.check {
        Expect | Config | Default | PolicyMode | StockScript => true,
        MisplacedKey => finding.severity == Severity::Error,
        TopologyFile => uses_near(meant.policy) || has_nvswitches,
        IbUverbs => meant
            .host
            .without_verbs()
            .iter()
            .any(|it| meant.may_include(&it.function)),
        NoDriver | NoVerbs => meant
            .card_of(finding)
            .is_some_and(|card| meant.may_include(card)),
        // A card's second port is often left without a cable.
        PortDown => device.is_some_and(|device| !device.has_active_port()),
        NoSubnetManager | PortUnreadable | RoceGid | Held | Broken | NodeMode | VfGuid => {
            device.is_some()
        }
        PcieLink | RailRate => device.is_some() || meant.has_vf_of(finding),
        _ => false,
    }
}

/// The devices that `default`, `allow` or `[expect]` means jobs to have.
struct MeantDevices<'a> {
    host: &'a Host,
    policy: &'a Policy,
    selections: Vec<&'a Selection>,
    devices: Vec<&'a Device>,
}

impl<'a> MeantDevices<'a> {
    fn of(host: &'a Host, policy: &'a Policy) -> Result<Self> {
        let mut selections = Vec::from_iter(&policy.default);
        // To allow all, or all but some, is to say nothing of what jobs are meant to have.
        selections.extend((!policy.allow.starts_from_all()).then_some(&policy.allow));
        selections.extend(policy.expect.iter().map(|line| &line.selection));

        let viewpoint = Viewpoint {
            is_allocated: &|_| true,
            ..Viewpoint::of_the_site()
        };
        let mut evaluator = Evaluator::new(host, &policy.groups, viewpoint);
        let members = selections
            .iter()
            .map(|selection| evaluator.members(selection));
        let members = members.collect::<Result<Vec<_>>>()?;
        let allowed = policy.allowed(host)?;
        let is_meant = |device: &&Device| {
            allowed.has(device) != Match::No && members.iter().any(|it| it.has(device) != Match::No)
        };
        let devices = host.devices().iter().filter(is_meant).collect();
        Ok(Self {
            host,
            policy,
            selections,
            devices,
        })
    }

    fn device_of(&self, finding: &Finding) -> Option<&'a Device> {
        let is_it = |device: &&Device| {
            finding.address.as_deref() == Some(device.function.address())
                && finding.name.as_deref() == device.name()
        };
        self.devices.iter().copied().find(is_it)
    }

    fn has_vf_of(&self, finding: &Finding) -> bool {
        let mut pfs = self
            .devices
            .iter()
            .filter_map(|device| device.function.carved_from());
        pfs.any(|pf| finding.address == Some(pf.to_string()))
    }

    fn card_of(&self, finding: &Finding) -> Option<&'a Function> {
        let mut cards = self.host.pci_functions().iter();
        cards.find(|card| finding.address.as_deref() == Some(card.address()))
    }

    fn may_include(&self, card: &Function) -> bool {
        let may_match = |selection: &Selection| {
            selection_on_card(selection, card, &self.policy.groups) != Match::No
        };
        may_match(&self.policy.allow) && self.selections.iter().copied().any(may_match)
    }
}
