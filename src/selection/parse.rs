//! From a selection's text to its terms.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{Part, Selection, Term};
use crate::host::{Guid, Kind, Link, PciAddress};
use crate::limits;
use crate::phrase::{joined, quote, suggestion};

const PROPERTIES: [&str; 8] = [
    "link", "kind", "driver", "vendor", "numa", "state", "min-rate", "near",
];
const LINKS: [(&str, Link); 4] = [
    ("ib", Link::InfiniBand),
    ("infiniband", Link::InfiniBand),
    ("ethernet", Link::Ethernet),
    ("eth", Link::Ethernet),
];
const KINDS: [Kind; 4] = [Kind::Pf, Kind::Vf, Kind::Sf, Kind::Virtual];
const STATES: [&str; 4] = ["active", "armed", "init", "down"];

impl Selection {
    /// Gives `None` for a value that means "not set": empty or `void`.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        ensure!(
            text.len() <= limits::SELECTION,
            "the selection is longer than the limit of {} KiB; use ranges, globs or a group",
            limits::SELECTION / 1024
        );
        let selection = match text.split_once('^') {
            Some((included, excluded)) => {
                let mut include = parse_terms(included)?;
                if include.is_empty() {
                    include = Self::all().include;
                }
                Self {
                    include,
                    exclude: parse_terms(excluded)?,
                }
            }
            None => {
                let include = parse_terms(text)?;
                if include.is_empty() || is_only(&include, "void") {
                    return Ok(None);
                }
                if is_only(&include, "none") {
                    return Ok(Some(Self::default()));
                }
                Self {
                    include,
                    exclude: Vec::new(),
                }
            }
        };
        ensure!(
            selection.parts().count() <= limits::SELECTION_TERMS,
            "the selection has more than the limit of {} terms; use ranges, globs or a group",
            limits::SELECTION_TERMS
        );
        Ok(Some(selection))
    }
}

fn is_only(terms: &[Term], word: &str) -> bool {
    matches!(terms, [term] if term.text.eq_ignore_ascii_case(word))
}

/// Quotes reach the hook when a value is set in a file that no shell reads.
pub fn is_quote(c: char) -> bool {
    matches!(
        c,
        '"' | '\'' | '\u{2018}' | '\u{2019}' | '\u{201c}' | '\u{201d}'
    )
}

fn is_separator(c: char) -> bool {
    matches!(c, ',' | ';' | '^') || c.is_whitespace()
}

fn parse_terms(text: &str) -> Result<Vec<Term>> {
    let mut seen = BTreeSet::new();
    let mut terms = Vec::new();
    for word in text.split(is_separator) {
        let word = word.trim_matches(is_quote);
        if !word.is_empty() && seen.insert(word.to_ascii_lowercase()) {
            terms.push(parse_term(word).with_context(|| format!("bad term {}", quote(word)))?);
        }
    }
    Ok(terms)
}

fn parse_term(text: &str) -> Result<Term> {
    ensure!(
        text.len() <= limits::TERM,
        "it is longer than the limit of {} bytes",
        limits::TERM
    );
    // NCCL writes a leading `=` for "these names exactly", which is all that a name means here.
    let lower_case = text.trim_start_matches('=').to_ascii_lowercase();
    let parts = lower_case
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
    // Sixteen digits are a GUID as `ibv_devices` prints it, unless they are an index with leading
    // zeros.
    if let Some(guid) = Guid::parse(text)
        && parse_index(text).is_none_or(|index| index > 99_999)
    {
        return Ok(Part::Guid(guid));
    }
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    if let (Some(first), Some(last)) = (parse_index(first), parse_index(last)) {
        ensure!(first <= last, "a range runs upwards; write {last}-{first}");
        return Ok(Part::Indices(first..=last));
    }
    parse_name(without_port(text))
}

fn parse_name(name: &str) -> Result<Part> {
    if name.contains(['*', '?', '[']) {
        let pattern = glob::Pattern::new(name).map_err(|error| anyhow!(error.msg))?;
        return Ok(Part::Glob(pattern));
    }
    if let Some(number) = name.strip_prefix("uverbs").and_then(parse_index) {
        return Ok(Part::Name(format!("uverbs{number}")));
    }
    Ok(match name {
        "all" => Part::All,
        "allocated" => Part::Allocated,
        _ => Part::Name(name.to_owned()),
    })
}

/// An index too large to represent is as missing as any other that is too large.
fn parse_index(text: &str) -> Option<usize> {
    let is_number = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| text.parse().unwrap_or(usize::MAX))
}

/// Drops the `:port[:rail[:plane]]` of NCCL and UCX.
fn without_port(text: &str) -> &str {
    match text.split_once(':') {
        Some((name, port))
            if port
                .bytes()
                .all(|byte| byte == b':' || byte.is_ascii_digit()) =>
        {
            name
        }
        _ => text,
    }
}

fn parse_property(property: &str, value: &str) -> Result<Part> {
    Ok(match property {
        "link" => Part::Link(one_of(property, value, &LINKS)?),
        "kind" => Part::Kind(one_of(
            property,
            value,
            &KINDS.map(|kind| (kind.name(), kind)),
        )?),
        "state" => Part::State(one_of(
            property,
            value,
            &STATES.map(|state| (state, state)),
        )?),
        "driver" if value.is_empty() => bail!("driver takes a name such as mlx5_core or efa"),
        "driver" => Part::Driver(value.to_owned()),
        "vendor" => match u16::from_str_radix(value.trim_start_matches("0x"), 16) {
            Ok(vendor) => Part::Vendor(vendor),
            Err(_) => bail!("vendor takes a PCI id such as 15b3"),
        },
        "numa" => match value.parse() {
            Ok(node) => Part::Numa(node),
            Err(_) => bail!("numa takes a node's number such as 0"),
        },
        "min-rate" => match value.parse::<f64>() {
            Ok(rate) if rate.is_finite() && rate >= 0.0 => Part::MinRate(rate),
            _ => bail!("min-rate takes Gb/s as a plain number such as 400"),
        },
        "near" => match PciAddress::parse(value) {
            Some(address) => Part::Near(address),
            None => bail!("near takes a PCI address such as 0000:1b:00.0"),
        },
        _ => bail!(
            "unknown property {}{}; the properties are {}",
            quote(property),
            suggestion(property, PROPERTIES),
            joined(PROPERTIES, ", ")
        ),
    })
}

fn one_of<T: Copy>(property: &str, value: &str, choices: &[(&str, T)]) -> Result<T> {
    if let Some((_, choice)) = choices.iter().find(|(name, _)| *name == value) {
        return Ok(*choice);
    }
    let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
    bail!(
        "unknown value {}{}; {property} is one of {}",
        quote(value),
        suggestion(value, &names),
        names.join(", ")
    )
}
