//! A selection, its terms and their parts.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::host::{Guid, Kind, Link, PciAddress};
use crate::phrase::joined;

/// The default is `none`, which selects no device.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Selection {
    pub include: Vec<Term>,
    pub exclude: Vec<Term>,
}

/// Matches the devices that all its parts match.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Term {
    /// As it was written.
    pub text: String,
    pub parts: Vec<Part>,
}

/// Text in a part is in lower case.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Part {
    All,
    Indices(RangeInclusive<usize>),
    /// An RDMA name, a verbs node, a scalable function's address or a network interface.
    Name(String),
    Pci(PciAddress),
    Guid(Guid),
    Glob(glob::Pattern),
    /// What a range such as `mlx5_[0-11]` stands for. It is a set, so some may be missing.
    AnyOf(Vec<Part>),
    Link(Link),
    Kind(Kind),
    Driver(String),
    Vendor(u16),
    Numa(u32),
    State(PortState),
    MinRate(f64),
    Near(PciAddress),
    NearGpus,
    Allocated,
    Group(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PortState {
    Active,
    Armed,
    Init,
    Down,
}

impl fmt::Display for PortState {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl Part {
    /// Whether the part names devices, which must then exist. Any other part is a set, which may
    /// be empty.
    pub(crate) fn names_devices(&self) -> bool {
        matches!(
            self,
            Self::Indices(_) | Self::Name(_) | Self::Pci(_) | Self::Guid(_)
        )
    }

    pub(crate) fn is_about_a_port(&self) -> bool {
        matches!(self, Self::Link(_) | Self::State(_) | Self::MinRate(_))
    }
}

impl Term {
    /// Its parts, each followed by those that it stands for.
    pub(crate) fn all_parts(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().flat_map(|part| {
            let inner = match part {
                Part::AnyOf(inner) => inner.as_slice(),
                _ => &[],
            };
            std::iter::once(part).chain(inner)
        })
    }

    /// Whether the term is just a name, and not a set that happens to hold a device.
    pub(crate) fn is_name(&self) -> bool {
        matches!(&self.parts[..], [only] if only.names_devices())
    }
}

impl Selection {
    pub(crate) fn all() -> Self {
        let all = Term {
            text: "all".to_owned(),
            parts: vec![Part::All],
        };
        Self {
            include: vec![all],
            exclude: Vec::new(),
        }
    }

    pub(crate) fn narrow_to_allocated(&mut self) {
        for term in &mut self.include {
            term.text += "+allocated";
            term.parts.push(Part::Allocated);
        }
    }

    pub(crate) fn is_none(&self) -> bool {
        self.include.is_empty()
    }

    pub(crate) fn is_all(&self) -> bool {
        self.exclude.is_empty() && self.starts_from_all()
    }

    pub(crate) fn starts_from_all(&self) -> bool {
        self.include.iter().any(|term| term.parts == [Part::All])
    }

    pub(crate) fn terms(&self) -> impl Iterator<Item = &Term> {
        self.include.iter().chain(&self.exclude)
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = &Part> {
        self.terms().flat_map(Term::all_parts)
    }

    pub(crate) fn uses_allocated(&self) -> bool {
        self.parts().any(|part| *part == Part::Allocated)
    }

    /// The names of the groups that it refers to directly.
    pub(crate) fn groups(&self) -> impl Iterator<Item = &str> {
        self.parts().filter_map(|part| match part {
            Part::Group(name) => Some(name.as_str()),
            _ => None,
        })
    }
}

/// The terms as they were written, with commas between them.
impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_none() {
            return f.write_str("none");
        }
        f.write_str(&joined(self.include.iter().map(|term| &term.text), ","))?;
        if !self.exclude.is_empty() {
            let excluded = joined(self.exclude.iter().map(|term| &term.text), ",");
            write!(f, ",^{excluded}")?;
        }
        Ok(())
    }
}
