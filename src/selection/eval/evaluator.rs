//! The meaning of each kind of term.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::Result;

use super::cards::term_on_card;
use super::matches::{Hit, Match, Members};
use super::names::{Author, Names};
use super::near::{NearSearch, NearTrail};
use super::viewpoint::Viewpoint;
use crate::host::{Device, Fact, Function, Host, Port};
use crate::selection::syntax::{Groups, Part, Selection, Term};

/// Finds the devices of one host that terms match.
pub(crate) struct Evaluator<'host, 'a> {
    pub host: &'host Host,
    pub groups: &'a Groups,
    pub names: Names<'host>,
    viewpoint: Viewpoint<'a>,
    near_trail: NearTrail,
    /// Without this, groups that share groups would take exponential time.
    evaluated_groups: HashMap<String, Rc<Members>>,
}

impl<'host, 'a> Evaluator<'host, 'a> {
    pub(crate) fn new(host: &'host Host, groups: &'a Groups, viewpoint: Viewpoint<'a>) -> Self {
        Self {
            host,
            groups,
            names: Names::of(host),
            viewpoint,
            near_trail: NearTrail::default(),
            evaluated_groups: HashMap::new(),
        }
    }

    /// What `near=` has found since the last call.
    pub(crate) fn take_near_trail(&mut self) -> NearTrail {
        std::mem::take(&mut self.near_trail)
    }

    /// Evaluates a selection that the administrator wrote.
    pub(crate) fn members(&mut self, selection: &Selection) -> Result<Members> {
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
    pub(crate) fn hits(&mut self, term: &Term, author: Author) -> Result<Vec<Hit<'host>>> {
        // Starting from a name spares reading the other parts' attributes of every device.
        let named = term
            .parts
            .iter()
            .find_map(|part| self.names.find(part, author));
        let mut hits = match named {
            Some(named) if term.is_name() => return Ok(named),
            Some(named) => named,
            None => self.host.devices().iter().map(Hit::sure).collect(),
        };
        // A group has such a function only if it names that.
        let may_name = |part: &Part| part.names_devices() || matches!(part, Part::Group(_));
        if !self.viewpoint.sets_have_all && !term.parts.iter().any(may_name) {
            hits.retain(|hit| !self.host.manages_nvswitches(hit.device));
        }
        for part in &term.parts {
            self.narrow(&mut hits, part, author)?;
        }
        if term
            .parts
            .iter()
            .filter(|part| part.is_about_a_port())
            .count()
            > 1
        {
            hits.retain(|hit| self.may_hold_on_one_port(hit.device, term));
        }
        // `near=` comes last, so that it chooses among what the other parts leave.
        for part in &term.parts {
            let targets = match part {
                Part::Near(address) => Vec::from_iter(self.host.pci_function(*address)),
                Part::NearGpus => match self.viewpoint.gpus {
                    Some(gpus) => gpus.to_vec(),
                    None => every_gpu(self.host),
                },
                _ => continue,
            };
            hits.retain(|hit| (self.viewpoint.is_within_reach)(hit.device));
            let mut dead_cards = self.host.dead_cards();
            dead_cards.retain(|card| term_on_card(term, card, self.groups) != Match::No);
            hits = self.near_trail.nearest(&NearSearch {
                host: self.host,
                targets: &targets,
                candidates: &hits,
                dead_cards: &dead_cards,
                mode: self.viewpoint.near_candidates,
            })?;
        }
        Ok(hits)
    }

    /// The devices that one part matches or may match, if it is not `near=`.
    pub(crate) fn hits_of_part(&mut self, part: &Part, author: Author) -> Result<Vec<Hit<'host>>> {
        if let Some(named) = self.names.find(part, author) {
            return Ok(named);
        }
        let mut hits = self.host.devices().iter().map(Hit::sure).collect();
        self.narrow(&mut hits, part, author)?;
        Ok(hits)
    }

    /// Whether `selection` names a device by its GUID or its interface, which a held one hides.
    pub(crate) fn needs_sight(&self, selection: &Selection) -> bool {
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

    /// A card with an InfiniBand port that is down and an active Ethernet port does not match
    /// `link=ib+state=active`.
    fn may_hold_on_one_port(&self, device: &Device, term: &Term) -> bool {
        let ports = device.ports().or_empty();
        let may_hold = |port: &Port, part: &Part| {
            (self.viewpoint.is_in_doubt)(part) || port_has(port, part) != Fact::Known(false)
        };
        ports.len() < 2
            || ports
                .iter()
                .any(|port| term.parts.iter().all(|part| may_hold(port, part)))
    }

    fn has_property(&self, device: &Device, part: &Part) -> Match {
        let function = &device.function;
        match part {
            _ if (self.viewpoint.is_in_doubt)(part) => Match::Unknown,
            Part::Link(link) => device.has_link(*link).into(),
            Part::Kind(kind) => function.kind().map(|own| own == *kind).into(),
            Part::Driver(name) => function.driver().map(|own| is_driver(own, name)).into(),
            Part::Vendor(vendor) => function.vendor().map(|own| own == *vendor).into(),
            Part::Numa(node) => function.numa().map(|own| own == *node).into(),
            Part::State(_) | Part::MinRate(_) => {
                device.any_port(|port| port_has(port, part)).into()
            }
            Part::Allocated => (self.viewpoint.is_allocated)(device).into(),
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

/// A part that is not about a port holds for each.
fn port_has(port: &Port, part: &Part) -> Fact<bool> {
    match part {
        Part::Link(link) => port.link().map(|own| own == *link),
        Part::State(state) => port.state().map(|own| own == state.to_string()),
        Part::MinRate(rate) => port.gigabits().map(|own| own >= *rate),
        _ => Fact::Known(true),
    }
}

fn every_gpu(host: &Host) -> Vec<Function> {
    let gpus = host.gpus().into_iter();
    gpus.map(|gpu| gpu.function.clone()).collect()
}

/// sysfs names the PCI driver, while people often know the RDMA driver above it.
pub(crate) fn is_driver(pci_driver: &str, asked: &str) -> bool {
    pci_driver.eq_ignore_ascii_case(asked)
        || matches!(
            (pci_driver, asked),
            ("mlx4_core", "mlx4" | "mlx4_ib")
                | ("mlx5_core", "mlx5" | "mlx5_ib")
                | ("ice" | "i40e" | "iavf" | "idpf", "irdma")
                | ("bnxt_en", "bnxt_re")
        )
}
