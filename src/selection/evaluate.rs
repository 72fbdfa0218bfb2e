//! The meaning of each kind of term.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::Result;

use super::advice::Adviser;
use super::names::Names;
use super::{
    Author, Candidates, Groups, Hit, Match, Members, NearTrail, Part, Scope, Selection, Term,
    missing,
};
use crate::host::{Device, Function, Host};

/// Finds the devices of one host that terms match.
pub struct Evaluator<'host, 'a> {
    host: &'host Host,
    groups: &'a Groups,
    /// Says which devices `near=` chooses among.
    is_within_reach: &'a dyn Fn(&Device) -> bool,
    pub near_candidates: Candidates,
    /// What `near=gpus` is near to. At first that is every GPU of the host.
    pub gpus: Option<Vec<Function>>,
    pub near_trail: NearTrail,
    /// Says which devices `allocated` matches. At first there are none.
    pub is_allocated: &'a dyn Fn(&Device) -> bool,
    /// Says which properties count as unknown, to find the devices that fail on those alone.
    pub is_in_doubt: &'a dyn Fn(&Part) -> bool,
    names: Names<'host>,
    /// Without this, groups that share groups would take exponential time.
    evaluated_groups: HashMap<String, Rc<Members>>,
}

impl<'host, 'a> Evaluator<'host, 'a> {
    pub fn new(
        host: &'host Host,
        groups: &'a Groups,
        is_within_reach: &'a dyn Fn(&Device) -> bool,
    ) -> Self {
        Self {
            host,
            groups,
            is_within_reach,
            near_candidates: Candidates::All,
            gpus: None,
            near_trail: NearTrail::default(),
            is_allocated: &|_| false,
            is_in_doubt: &|_| false,
            names: Names::of(host),
            evaluated_groups: HashMap::new(),
        }
    }

    pub(super) fn adviser<'both>(&self) -> Adviser<'both>
    where
        'host: 'both,
        'a: 'both,
    {
        Adviser {
            devices: self.host.devices(),
            groups: self.groups,
            may_be_partial: true,
        }
    }

    /// Evaluates a selection that the administrator wrote.
    pub fn members(&mut self, selection: &Selection) -> Result<Members> {
        let mut members = Members::none_of(self.host.devices());
        for term in &selection.include {
            for hit in self.hits(term, Author::Administrator)? {
                members.include(hit);
            }
        }
        for term in &selection.exclude {
            for hit in self.hits(term, Author::Administrator)? {
                members.exclude(hit);
            }
        }
        Ok(members)
    }

    /// The devices that `term` matches or may match, in index order.
    pub fn hits(&mut self, term: &Term, author: Author) -> Result<Vec<Hit<'host>>> {
        // Starting from a name spares reading the other parts' attributes of every device.
        let named = term
            .parts
            .iter()
            .find_map(|part| self.names.find(part, author));
        let mut hits = match named {
            Some(named) if term.parts.len() == 1 => return Ok(named),
            Some(named) => named,
            None => self.host.devices().iter().map(Hit::sure).collect(),
        };
        for part in &term.parts {
            self.narrow(&mut hits, part, author)?;
        }
        // `near=` comes last, so that it chooses among what the other parts leave.
        for part in &term.parts {
            let targets = match part {
                Part::Near(address) => Vec::from_iter(self.host.pci_function(*address)),
                Part::NearGpus => self
                    .gpus
                    .get_or_insert_with(|| every_gpu(self.host))
                    .clone(),
                _ => continue,
            };
            hits.retain(|hit| (self.is_within_reach)(hit.device));
            hits = self
                .near_trail
                .nearest(self.host, &targets, &hits, self.near_candidates)?;
        }
        Ok(hits)
    }

    /// The devices that one part matches or may match, if it is not `near=`.
    pub(super) fn hits_of_part(&mut self, part: &Part, author: Author) -> Result<Vec<Hit<'host>>> {
        if let Some(named) = self.names.find(part, author) {
            return Ok(named);
        }
        let mut hits = self.host.devices().iter().map(Hit::sure).collect();
        self.narrow(&mut hits, part, author)?;
        Ok(hits)
    }

    /// Fails if `selection` includes something that this host does not have, or that is outside
    /// `scope`.
    pub fn check_exists(&self, selection: &Selection, scope: Scope) -> Result<()> {
        let mut previous = None;
        for term in &selection.include {
            missing::check(
                self.host,
                &self.names,
                &self.adviser(),
                term,
                previous,
                scope,
            )?;
            previous = Some(term);
        }
        Ok(())
    }

    /// Whether `selection` names a device by its GUID or its interface, which a held one hides.
    pub fn needs_sight(&self, selection: &Selection) -> bool {
        self.groups
            .parts_behind(selection)
            .into_iter()
            .any(|part| match part {
                Part::Guid(_) => true,
                Part::Name(name) => !self.names.is_own_name(name),
                Part::Glob(pattern) => !self.names.matches_own_name(pattern),
                _ => false,
            })
    }

    /// Drops the hits that `part` does not match.
    fn narrow(&mut self, hits: &mut Vec<Hit<'host>>, part: &Part, author: Author) -> Result<()> {
        let members = match part {
            Part::Group(name) => Some(self.group(name)?),
            Part::AnyOf(parts) => Some(self.union_of(parts, author)?),
            _ => self.named_members(part, author),
        };
        for hit in hits.iter_mut() {
            hit.matched = hit.matched.and(match &members {
                Some(members) => members.has(hit.device),
                None => self.has_property(hit.device, part),
            });
        }
        hits.retain(|hit| hit.matched != Match::No);
        Ok(())
    }

    fn union_of(&mut self, parts: &[Part], author: Author) -> Result<Rc<Members>> {
        let mut members = Members::none_of(self.host.devices());
        for part in parts {
            for hit in self.hits_of_part(part, author)? {
                members.include(hit);
            }
        }
        Ok(Rc::new(members))
    }

    fn named_members(&self, part: &Part, author: Author) -> Option<Rc<Members>> {
        let hits = self.names.find(part, author)?;
        let mut members = Members::none_of(self.host.devices());
        for hit in hits {
            members.include(hit);
        }
        Some(Rc::new(members))
    }

    fn group(&mut self, name: &str) -> Result<Rc<Members>> {
        if let Some(members) = self.evaluated_groups.get(name) {
            return Ok(Rc::clone(members));
        }
        let members = Rc::new(self.members(self.groups.get(name)?)?);
        self.evaluated_groups
            .insert(name.to_owned(), Rc::clone(&members));
        Ok(members)
    }

    fn has_property(&self, device: &Device, part: &Part) -> Match {
        let function = &device.function;
        match part {
            _ if (self.is_in_doubt)(part) => Match::Unknown,
            Part::Link(link) => device.has_link(*link).into(),
            Part::Kind(kind) => function.kind().map(|own| own == *kind).into(),
            Part::Driver(name) => function.driver().map(|own| is_driver(own, name)).into(),
            Part::Vendor(vendor) => function.vendor().map(|own| own == *vendor).into(),
            Part::Numa(node) => function.numa().map(|own| own == *node).into(),
            Part::State(state) => device
                .any_port(|port| port.state().map(|own| own == *state))
                .into(),
            Part::MinRate(rate) => device
                .any_port(|port| port.gigabits().map(|own| own >= *rate))
                .into(),
            Part::Allocated => (self.is_allocated)(device).into(),
            Part::All => Match::Yes,
            // These depend on the other devices too, so the callers deal with them.
            Part::Indices(_)
            | Part::Name(_)
            | Part::Pci(_)
            | Part::Guid(_)
            | Part::Glob(_)
            | Part::AnyOf(_)
            | Part::Near(_)
            | Part::NearGpus
            | Part::Group(_) => Match::Yes,
        }
    }
}

fn every_gpu(host: &Host) -> Vec<Function> {
    let gpus = host.gpus().into_iter();
    gpus.map(|gpu| gpu.function.clone()).collect()
}

/// sysfs names the PCI driver, while people often know the RDMA driver above it.
pub(super) fn is_driver(pci_driver: &str, asked: &str) -> bool {
    pci_driver.eq_ignore_ascii_case(asked)
        || matches!(
            (pci_driver, asked),
            ("mlx4_core", "mlx4" | "mlx4_ib")
                | ("mlx5_core", "mlx5" | "mlx5_ib")
                | ("ice" | "i40e" | "iavf" | "idpf", "irdma")
                | ("bnxt_en", "bnxt_re")
        )
}
