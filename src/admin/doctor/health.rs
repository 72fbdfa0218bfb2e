//! `doctor --health`: whether the node itself is sick, and should leave the pool. A fault of the
//! site's setup is on every node alike, and draining them all would mend nothing.

use anyhow::Result;

use super::check::{Check, Severity};
use super::finding::Finding;
use super::meant::Meant;
use super::slips::has_slip;
use crate::host::{Device, Host};
use crate::policy::Policy;
use crate::selection::Selection;

enum Harm {
    None,
    /// It hurts jobs, and is in the site's files.
    OfSetup,
    OfNode,
}

/// The node's own faults as errors, and the setup's as warnings. All else is left out.
pub(crate) fn what_hurts(
    findings: &[Finding],
    host: &Host,
    policy: &Policy,
) -> Result<Vec<Finding>> {
    let mut in_use = Vec::from_iter(policy.default.iter().chain([&policy.allow]));
    in_use.extend(policy.expect.iter().map(|line| &line.selection));
    let mut may_have_typo = false;
    for selection in in_use {
        may_have_typo |= has_slip(selection, host, policy)?;
    }
    let examination = Examination {
        host,
        policy,
        meant: Meant::of(host, policy)?,
        is_policy_unknown: findings.iter().any(|it| it.check == Check::Config),
        may_have_typo,
    };
    let mut kept = Vec::new();
    for finding in findings.iter().filter(|it| it.severity != Severity::Note) {
        let severity = match examination.harm_of(finding) {
            Harm::None => continue,
            Harm::OfSetup => Severity::Warning,
            Harm::OfNode => Severity::Error,
        };
        kept.push(finding.clone().with_severity(severity));
    }
    Ok(kept)
}

struct Examination<'a> {
    host: &'a Host,
    policy: &'a Policy,
    meant: Meant<'a>,
    is_policy_unknown: bool,
    may_have_typo: bool,
}

impl Examination<'_> {
    fn harm_of(&self, finding: &Finding) -> Harm {
        use Check::*;
        let is_error = finding.severity == Severity::Error;
        match finding.check {
            Config | PolicyMode | StockScript | TopologyFile => Harm::OfSetup,
            MisplacedKey if is_error => Harm::OfSetup,
            Default | Expect if is_error && finding.is_policys_fault => Harm::OfSetup,
            Expect => Harm::OfNode,
            Default | DoubtfulTerm | NothingAllowed if self.may_have_typo => Harm::OfSetup,
            // Nothing tells what this node is meant to have.
            _ if self.is_policy_unknown || self.may_have_typo => Harm::None,
            IbUverbs
                if self
                    .policy
                    .default
                    .as_ref()
                    .is_none_or(Selection::starts_from_all) =>
            {
                Harm::OfNode
            }
            Default | NothingWorks if is_error => Harm::OfNode,
            _ if self.is_about_meant_device(finding) => Harm::OfNode,
            _ => Harm::None,
        }
    }

    fn is_about_meant_device(&self, finding: &Finding) -> bool {
        use Check::*;
        let (device, selected) = (self.device_of(finding), &self.meant.selected);
        match finding.check {
            IbUverbs => self
                .host
                .without_verbs()
                .iter()
                .any(|it| selected.may_include(&it.function)),
            // Pods get devices that the policy does not name.
            NoDriver if self.policy.leaves_devices_to_plugin() => {
                self.policy.allow.is_all() || self.is_about_meant_card(finding)
            }
            NoDriver | NoVerbs => self.is_about_meant_card(finding),
            // A card's second port is often left without a cable.
            PortDown => device.is_some_and(|device| !device.has_active_port()),
            NoSubnetManager | PortUnreadable | Broken | NodeMode => device.is_some(),
            // A pod takes its device, and may give it an address or a GUID only then.
            RoceGid | Held | VfGuid => device.is_some() && !self.policy.leaves_devices_to_plugin(),
            PcieLink | RailRate => device.is_some() || self.has_vf_of(finding),
            _ => false,
        }
    }

    fn is_about_meant_card(&self, finding: &Finding) -> bool {
        self.host.pci_functions().iter().any(|card| {
            finding.address.as_deref() == Some(card.address())
                && self.meant.selected.may_include(card)
        })
    }

    fn device_of(&self, finding: &Finding) -> Option<&Device> {
        self.meant.devices.iter().copied().find(|device| {
            finding.address.as_deref() == Some(device.function.address())
                && finding.name.as_deref() == device.name()
        })
    }

    fn has_vf_of(&self, finding: &Finding) -> bool {
        let devices = self.meant.devices.iter();
        let mut pfs = devices.filter_map(|device| device.function.carved_from());
        pfs.any(|pf| finding.address == Some(pf.to_string()))
    }
}
