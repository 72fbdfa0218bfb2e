//! From a selection's text to its terms.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::foreign::{EXCLUDE, NEGATIONS};
use super::words::{
    Allowance, expand_braces, expand_ranges, is_separator, parse_number, split_outside_brackets,
};
use super::{Part, Selection, Term};
use crate::host::{Guid, Kind, Link, PciAddress};
use crate::limits;
use crate::phrase::{joined, quote, suggestion};

const PROPERTIES: [&str; 8] = [
    "link", "kind", "driver", "vendor", "numa", "state", "min-rate", "near",
];
const LINKS: [(&str, Link); 5] = [
    ("ib", Link::InfiniBand),
    ("infiniband", Link::InfiniBand),
    ("ethernet", Link::Ethernet),
    ("eth", Link::Ethernet),
    ("roce", Link::Ethernet),
];
const KINDS: [Kind; 4] = [Kind::Pf, Kind::Vf, Kind::Sf, Kind::Virtual];
const STATES: [&str; 4] = ["active", "armed", "init", "down"];

/// A name may be given as its path in one of these.
const DIRECTORIES: [&str; 5] = [
    "/dev/infiniband/",
    "/sys/class/infiniband/",
    "/sys/class/infiniband_verbs/",
    "/sys/class/net/",
    "/sys/bus/pci/devices/",
];

impl Selection {
    /// Gives `None` for a value that means "not set": empty or `void`.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        ensure!(
            text.len() <= limits::SELECTION,
            "the selection is longer than the limit of {} KiB; use ranges, globs or a group",
            limits::SELECTION / 1024
        );
        let mut allowance = Allowance::full();
        let sections = split_outside_brackets(text, |c| c == '^');
        let (included, excluded) = sections.split_at(1);
        let mut include = parse_terms(included, &mut allowance)?;
        if !excluded.is_empty() {
            if include.is_empty() {
                include = Self::all().include;
            }
        } else if include.is_empty() || is_only(&include, "void") {
            return Ok(None);
        } else if is_only(&include, "none") {
            return Ok(Some(Self::default()));
        }
        Ok(Some(Self {
            include,
            exclude: parse_terms(excluded, &mut allowance)?,
        }))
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

fn parse_terms(sections: &[&str], allowance: &mut Allowance) -> Result<Vec<Term>> {
    let mut seen = BTreeSet::new();
    let mut terms = Vec::new();
    for section in sections {
        for word in split_outside_brackets(section, is_separator) {
            let word = word.trim_matches(is_quote);
            if !word.is_empty() && seen.insert(word.to_ascii_lowercase()) {
                let parsed = parse_word(word, allowance);
                terms.extend(parsed.with_context(|| format!("bad term {}", quote(word)))?);
            }
        }
    }
    Ok(terms)
}

/// With braces, one word is several terms.
fn parse_word(word: &str, allowance: &mut Allowance) -> Result<Vec<Term>> {
    ensure!(
        word.len() <= limits::TERM,
        "it is longer than the limit of {} bytes",
        limits::TERM
    );
    let mut terms = Vec::new();
    for text in expand_braces(word, allowance)? {
        terms.push(parse_term(text.trim_matches(is_quote), allowance)?);
    }
    Ok(terms)
}

pub(super) fn parse_term(text: &str, allowance: &mut Allowance) -> Result<Term> {
    // NCCL writes a leading `=` for "these names exactly", which is all that a name means here.
    let lower_case = text.trim_start_matches('=').to_ascii_lowercase();
    let mut parts = Vec::new();
    for part in lower_case.split('+') {
        parts.push(parse_part_or_range(part, allowance)?);
    }
    Ok(Term {
        text: text.to_owned(),
        parts,
    })
}

fn parse_part_or_range(text: &str, allowance: &mut Allowance) -> Result<Part> {
    let Some(choices) = expand_ranges(text, allowance)? else {
        allowance.spend(1)?;
        return parse_part(text);
    };
    ensure!(
        !text.starts_with("near="),
        "near takes no range; write near={{A,B}} for the devices near to each"
    );
    allowance.spend(choices.len())?;
    let parts = choices.iter().map(|choice| parse_part(choice));
    Ok(Part::AnyOf(parts.collect::<Result<_>>()?))
}

fn parse_part(text: &str) -> Result<Part> {
    ensure!(
        !text.is_empty(),
        "write + and = without blanks around them, and ^ after a comma, as in \
         link=ib+numa=0,^mlx5_1"
    );
    if let Some((property, value)) = text.split_once('=') {
        return parse_property(property, value.trim_matches(is_quote));
    }
    if let Some(group) = text.strip_prefix('@') {
        return Ok(Part::Group(group.to_owned()));
    }
    let text = without_directory(text);
    if let Some(address) = PciAddress::parse(text) {
        return Ok(Part::Pci(address));
    }
    if is_card_address(text) {
        return parse_name(&format!("{text}.*"));
    }
    // Sixteen digits are a GUID as `ibv_devices` prints it, unless they are an index with leading
    // zeros.
    if let Some(guid) = Guid::parse(text)
        && parse_number(text).is_none_or(|index| index > 99_999)
    {
        return Ok(Part::Guid(guid));
    }
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    if let (Some(first), Some(last)) = (parse_number(first), parse_number(last)) {
        ensure!(first <= last, "a range runs upwards; write {last}-{first}");
        return Ok(Part::Indices(first..=last));
    }
    parse_name(without_port(text))
}

fn parse_name(name: &str) -> Result<Part> {
    if name.contains(['*', '?', '[']) {
        // A shell takes both `[^0]` and `[!0]` for "any but 0".
        let pattern =
            glob::Pattern::new(&name.replace("[^", "[!")).map_err(|error| anyhow!(error.msg))?;
        return Ok(Part::Glob(pattern));
    }
    if let Some(number) = name.strip_prefix("uverbs").and_then(parse_number) {
        return Ok(Part::Name(format!("uverbs{number}")));
    }
    Ok(match name {
        "all" => Part::All,
        "allocated" => Part::Allocated,
        _ => Part::Name(name.to_owned()),
    })
}

fn without_directory(text: &str) -> &str {
    let mut names = DIRECTORIES
        .iter()
        .filter_map(|path| text.strip_prefix(path));
    names.next().map_or(text, |name| name.trim_end_matches('/'))
}

/// `0000:29:00` or `29:00`, as `lspci -s` takes it for all of a card's functions.
fn is_card_address(text: &str) -> bool {
    let mut slot_and_bus = text.rsplit(':').take(2);
    slot_and_bus.all(|digits| digits.len() == 2)
        && PciAddress::parse(&format!("{text}.0")).is_some()
}

/// Drops the `:port[:rail[:plane]]` of NCCL and UCX, and the `/port` of `rdma link`.
fn without_port(text: &str) -> &str {
    match text.split_once([':', '/']) {
        Some((name, port))
            if !name.bytes().all(|byte| byte.is_ascii_digit())
                && port
                    .bytes()
                    .all(|byte| byte == b':' || byte.is_ascii_digit()) =>
        {
            name
        }
        _ => text,
    }
}

pub(super) fn parse_property(property: &str, value: &str) -> Result<Part> {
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
            Err(_) => bail!("numa takes a node's number such as 0, or several as in numa=[0-1]"),
        },
        "min-rate" => match value.parse::<f64>() {
            Ok(rate) if rate.is_finite() && rate >= 0.0 => Part::MinRate(rate),
            _ => bail!("min-rate takes Gb/s as a plain number such as 400"),
        },
        "near" if matches!(value, "gpus" | "gpu") => Part::NearGpus,
        "near" => match PciAddress::parse(value) {
            Some(address) => Part::Near(address),
            None => bail!(
                "near takes a PCI address such as 0000:1b:00.0, or gpus for the container's own"
            ),
        },
        _ if property.starts_with(NEGATIONS) || property.ends_with('!') => bail!("{EXCLUDE}"),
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
