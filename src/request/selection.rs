//! The selection language: from text to terms. `select` gives the terms their meaning.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::limits;
use crate::model::{Guid, Kind, Link, PciAddress};
use crate::phrase::{joined, quote, suggestion};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    pub include: Vec<Term>,
    pub exclude: Vec<Term>,
}

/// Matches the devices that all its parts match.
#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    /// As it was written.
    pub text: String,
    pub parts: Vec<Part>,
}

/// Text in a part is in lower case.
#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    All,
    Indices(RangeInclusive<usize>),
    /// An RDMA name, a verbs node, a scalable function's address or a network interface.
    Name(String),
    Pci(PciAddress),
    Guid(Guid),
    Glob(glob::Pattern),
    Link(Link),
    Kind(Kind),
    Driver(String),
    Vendor(u16),
    Numa(u32),
    State(&'static str),
    MinRate(f64),
    Near(PciAddress),
    Allocated,
    Group(String),
}

impl Part {
    /// Whether the part names devices, which must then exist. Any other part is a set, which may be empty.
    pub fn names_devices(&self) -> bool {
        matches!(
            self,
            Self::Indices(_) | Self::Name(_) | Self::Pci(_) | Self::Guid(_)
        )
    }
}

impl Selection {
    pub fn all() -> Self {
        Self {
            include: vec![Term {
                text: "all".into(),
                parts: vec![Part::All],
            }],
            exclude: Vec::new(),
        }
    }

    /// Gives `None` for a value that means "not set": empty or `void`. `none` is the empty selection.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        ensure!(
            text.len() <= limits::SELECTION,
            "the selection is longer than the limit of {} KiB; use ranges, globs or a group",
            limits::SELECTION / 1024
        );
        let (included, excluded) = text
            .split_once('^')
            .map_or((text, None), |(before, after)| (before, Some(after)));
        let include = parse_terms(included)?;
        let exclude = parse_terms(excluded.unwrap_or_default())?;
        let is_only =
            |word: &str| matches!(&include[..], [term] if term.text.eq_ignore_ascii_case(word));
        let selection = match excluded {
            None if include.is_empty() || is_only("void") => return Ok(None),
            None if is_only("none") => Self::default(),
            Some(_) if include.is_empty() => Self {
                exclude,
                ..Self::all()
            },
            _ => Self { include, exclude },
        };
        ensure!(
            selection.parts().count() <= limits::SELECTION_TERMS,
            "the selection has more than the limit of {} terms; use ranges, globs or a group",
            limits::SELECTION_TERMS
        );
        Ok(Some(selection))
    }

    pub fn is_none(&self) -> bool {
        self.include.is_empty()
    }

    pub fn is_all(&self) -> bool {
        self.exclude.is_empty() && self.include.iter().any(|term| term.parts == [Part::All])
    }

    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.include
            .iter()
            .chain(&self.exclude)
            .flat_map(|term| &term.parts)
    }

    pub fn groups(&self) -> impl Iterator<Item = &str> {
        self.parts().filter_map(|part| {
            if let Part::Group(name) = part {
                Some(name.as_str())
            } else {
                None
            }
        })
    }
}

/// Quotes reach the hook when a value is set in a file that no shell reads.
pub fn is_quote(c: char) -> bool {
    matches!(
        c,
        '"' | '\'' | '\u{2018}' | '\u{2019}' | '\u{201c}' | '\u{201d}'
    )
}

fn parse_terms(text: &str) -> Result<Vec<Term>> {
    let mut seen = BTreeSet::new();
    text.split(|c: char| matches!(c, ',' | ';' | '^') || c.is_whitespace())
        .map(|word| word.trim_matches(is_quote))
        .filter(|word| !word.is_empty() && seen.insert(word.to_ascii_lowercase()))
        .map(|word| parse_term(word).with_context(|| format!("bad term {}", quote(word))))
        .collect()
}

fn parse_term(text: &str) -> Result<Term> {
    ensure!(
        text.len() <= limits::TERM,
        "it is longer than the limit of {} bytes",
        limits::TERM
    );
    // NCCL writes a leading `=` for "these names exactly", which is all that a name ever means here.
    let parts = text
        .trim_start_matches('=')
        .to_ascii_lowercase()
        .split('+')
        .map(parse_part)
        .collect::<Result<_>>()?;
    Ok(Term {
        text: text.to_owned(),
        parts,
    })
}

fn parse_part(text: &str) -> Result<Part> {
    ensure!(
        !text.is_empty(),
        "write + and = without blanks around them, as in link=ib+numa=0"
    );
    if let Some((property, value)) = text.split_once('=') {
        return parse_property(property, value.trim_matches(is_quote));
    }
    if let Some(group) = text.strip_prefix('@') {
        return Ok(Part::Group(group.to_owned()));
    }
    if let Some(address) = PciAddress::parse(text) {
        return Ok(Part::Pci(address));
    }
    // Sixteen digits are a GUID as `ibv_devices` prints it, unless they are an index with leading zeros.
    if let Some(guid) =
        Guid::parse(text).filter(|_| parse_index(text).is_none_or(|index| index > 99_999))
    {
        return Ok(Part::Guid(guid));
    }
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    if let Some((first, last)) = parse_index(first).zip(parse_index(last)) {
        ensure!(first <= last, "a range runs upwards; write {last}-{first}");
        return Ok(Part::Indices(first..=last));
    }
    let name = without_port(text);
    Ok(match name {
        "all" => Part::All,
        "allocated" => Part::Allocated,
        _ if name.contains(['*', '?', '[']) => {
            Part::Glob(glob::Pattern::new(name).map_err(|error| anyhow!(error.msg))?)
        }
        _ => match name.strip_prefix("uverbs").and_then(parse_index) {
            Some(number) => Part::Name(format!("uverbs{number}")),
            None => Part::Name(name.to_owned()),
        },
    })
}

/// An index too large to represent is as missing as any other that is too large.
fn parse_index(text: &str) -> Option<usize> {
    (!text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()))
        .then(|| text.parse().unwrap_or(usize::MAX))
}

/// Drops the `:port[:rail[:plane]]` of NCCL and UCX.
fn without_port(text: &str) -> &str {
    match text.split_once(':') {
        Some((name, port))
            if port
                .split(':')
                .all(|n| n.is_empty() || parse_index(n).is_some()) =>
        {
            name
        }
        _ => text,
    }
}

fn parse_property(property: &str, value: &str) -> Result<Part> {
    const PROPERTIES: [&str; 8] = [
        "link", "kind", "driver", "vendor", "numa", "state", "min-rate", "near",
    ];
    const LINKS: [(&str, Link); 4] = [
        ("ib", Link::InfiniBand),
        ("infiniband", Link::InfiniBand),
        ("ethernet", Link::Ethernet),
        ("eth", Link::Ethernet),
    ];
    let kinds = [Kind::Pf, Kind::Vf, Kind::Sf, Kind::Virtual].map(|kind| (kind.name(), kind));
    let states = ["active", "armed", "init", "down"].map(|state| (state, state));

    Ok(match property {
        "link" => Part::Link(one_of(property, value, &LINKS)?),
        "kind" => Part::Kind(one_of(property, value, &kinds)?),
        "state" => Part::State(one_of(property, value, &states)?),
        "driver" if value.is_empty() => bail!("driver takes a name such as mlx5_core or efa"),
        "driver" => Part::Driver(value.to_owned()),
        "vendor" => Part::Vendor(
            u16::from_str_radix(value.trim_start_matches("0x"), 16)
                .ok()
                .context("vendor takes a PCI id such as 15b3")?,
        ),
        "numa" => Part::Numa(
            value
                .parse()
                .ok()
                .context("numa takes a node's number such as 0")?,
        ),
        "min-rate" => Part::MinRate(
            (value
                .parse()
                .ok()
                .filter(|rate: &f64| rate.is_finite() && *rate >= 0.0))
            .context("min-rate takes Gb/s as a plain number such as 400")?,
        ),
        "near" => Part::Near(
            PciAddress::parse(value).context("near takes a PCI address such as 0000:1b:00.0")?,
        ),
        _ => bail!(
            "unknown property {}{}; the properties are {}",
            quote(property),
            suggestion(property, PROPERTIES),
            joined(PROPERTIES, ", ")
        ),
    })
}

fn one_of<T: Copy>(property: &str, value: &str, choices: &[(&str, T)]) -> Result<T> {
    let names = || choices.iter().map(|(name, _)| name);
    let found = choices
        .iter()
        .find(|(name, _)| *name == value)
        .map(|(_, choice)| *choice);
    found.with_context(|| {
        format!(
            "unknown value {}{}; {property} is one of {}",
            quote(value),
            suggestion(value, names()),
            joined(names(), ", ")
        )
    })
}
