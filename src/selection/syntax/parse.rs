//! From a selection's text to its terms.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, ensure};

use super::property::parse_property;
use super::terms::{Part, Selection, Term};
use super::words::{
    Allowance, expand_braces, expand_ranges, is_separator, parse_number, split_outside_brackets,
};
use crate::host::{Guid, PciAddress};
use crate::input_limits;
use crate::phrase::quote;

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
    pub(crate) fn parse(text: &str) -> Result<Option<Self>> {
        ensure!(
            text.len() <= input_limits::SELECTION,
            "the selection is longer than the limit of {} KiB; use ranges, globs or a group",
            input_limits::SELECTION / 1024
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
pub(crate) fn is_quote(c: char) -> bool {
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
        word.len() <= input_limits::TERM,
        "it is longer than the limit of {} bytes",
        input_limits::TERM
    );
    let mut terms = Vec::new();
    for text in expand_braces(word, allowance)? {
        terms.push(parse_term(text.trim_matches(is_quote), allowance)?);
    }
    Ok(terms)
}

pub(crate) fn parse_term(text: &str, allowance: &mut Allowance) -> Result<Term> {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::{Kind, Link};

    fn parts(text: &str) -> Vec<Part> {
        let selection = Selection::parse(text).unwrap().unwrap();
        selection
            .include
            .into_iter()
            .flat_map(|term| term.parts)
            .collect()
    }

    #[test]
    fn each_form_is_its_part() {
        let name = |name: &str| Part::Name(name.to_owned());
        let address = PciAddress::parse("0000:3b:00.1").unwrap();
        for (text, expected) in [
            ("ALL", vec![Part::All]),
            ("allocated", vec![Part::Allocated]),
            ("3", vec![Part::Indices(3..=3)]),
            ("0-2;007", vec![Part::Indices(0..=2), Part::Indices(7..=7)]),
            ("=MLX5_1:1", vec![name("mlx5_1")]),
            ("/dev/infiniband/uverbs03", vec![name("uverbs3")]),
            ("'ib0' \"ib1\"", vec![name("ib0"), name("ib1")]),
            ("mlx5_{0,3}", vec![name("mlx5_0"), name("mlx5_3")]),
            (
                "mlx5_[9-10]",
                vec![Part::AnyOf(vec![name("mlx5_9"), name("mlx5_10")])],
            ),
            (
                "mlx5_*",
                vec![Part::Glob(glob::Pattern::new("mlx5_*").unwrap())],
            ),
            ("3b:00.1", vec![Part::Pci(address)]),
            (
                "near=3b:00.1,near=gpus",
                vec![Part::Near(address), Part::NearGpus],
            ),
            (
                "link=roce+kind=vf",
                vec![Part::Link(Link::Ethernet), Part::Kind(Kind::Vf)],
            ),
            (
                "vendor=0x15b3+min-rate=2.5",
                vec![Part::Vendor(0x15b3), Part::MinRate(2.5)],
            ),
            ("@Rails", vec![Part::Group("rails".to_owned())]),
        ] {
            assert_eq!(parts(text), expected, "{text}");
        }
    }

    #[test]
    fn terms_are_sorted_into_included_and_excluded() {
        for (text, expected) in [
            ("", None),
            (" Void ", None),
            ("none", Some("none")),
            ("0,0,,1", Some("0,1")),
            ("^0,1", Some("all,^0,1")),
            ("link=ib,^0 ^1", Some("link=ib,^0,1")),
            ("mlx5_[^0]", Some("mlx5_[^0]")),
        ] {
            let written = Selection::parse(text).unwrap().map(|it| it.to_string());
            assert_eq!(written.as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn an_error_says_what_to_write() {
        for (text, expected) in [
            ("3-1", "write 1-3"),
            (
                "lnk=ib",
                "unknown property \"lnk\" (did you mean \"link\"?)",
            ),
            (
                "link=infinband",
                "(did you mean \"infiniband\"?); link is one of ib,",
            ),
            ("link=unknown", "unknown value"),
            ("state=up", "state is one of active, armed, init, down"),
            ("kind!=vf", "only ^ excludes"),
            ("link=ib + numa=0", "without blanks"),
            ("mlx5_{0,1", "is not closed"),
            ("min-rate=inf", "a plain number"),
            ("near=3b:00.[0-1]", "takes no range"),
            ("mlx5_[0-5000]", "limit of 4096 terms"),
        ] {
            let error = format!("{:#}", Selection::parse(text).unwrap_err());
            assert!(error.contains(expected), "{text}: {error}");
        }
    }
}
