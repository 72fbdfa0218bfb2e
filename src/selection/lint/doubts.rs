//! Terms that are valid, but on this host are probably not read as their writer meant them.

use std::mem::discriminant;

use anyhow::Result;

use super::advice::{Adviser, stem_and_number};
use crate::phrase::quote;
use crate::selection::eval::{Author, Evaluator, Match};
use crate::selection::syntax::{
    Allowance, Part, Selection, Term, first_brackets, is_range_list, mistake_in, parse_term,
};

/// Finding what a term was meant to be takes a look at every name, so only this many get one.
const MOST_LOOKS: usize = 16;

/// A sentence for each such term, with what to write instead.
pub(crate) fn doubts_about(
    evaluator: &mut Evaluator,
    selection: &Selection,
    author: Author,
) -> Result<Vec<String>> {
    let mut doubts = Vec::new();
    for term in selection.terms() {
        doubts.extend(doubt_about_brackets(evaluator, term, author));
    }
    for terms in [&selection.include, &selection.exclude] {
        doubts.extend(doubt_about_second_value(evaluator, terms, author)?);
        doubts.extend(doubt_about_number_after_name(evaluator, terms, author)?);
    }

    // To NCCL, one `=` makes all the names after it exact.
    let is_exact = selection.terms().any(|term| term.text.starts_with('='));
    for (term, advice) in advice_on_idle(evaluator, &selection.exclude, author, !is_exact)? {
        let excluded = quote(&format!("^{term}"));
        doubts.push(format!("{excluded} excludes nothing: {advice}"));
    }
    // The names that a container includes have been found to exist.
    let included = selection.include.iter();
    let unchecked = included.filter(|it| author == Author::Administrator || !it.is_name());
    for (term, advice) in advice_on_idle(evaluator, unchecked, author, false)? {
        doubts.push(format!("{} selects nothing: {advice}", quote(term)));
    }
    Ok(doubts)
}

/// The text of each term that matches nothing and looks like a mistake, with advice.
fn advice_on_idle<'t>(
    evaluator: &mut Evaluator,
    terms: impl IntoIterator<Item = &'t Term>,
    author: Author,
    may_be_partial: bool,
) -> Result<Vec<(&'t str, String)>> {
    let adviser = Adviser::new(
        evaluator.host.devices().iter().collect(),
        evaluator.groups,
        may_be_partial,
    );
    let mut advised = Vec::new();
    let mut looks = 0;
    for term in terms {
        if looks == MOST_LOOKS {
            break;
        }
        let advice = if let Some(part) = unknown_name_in(evaluator, term, author)? {
            looks += 1;
            mistake_in(term).or_else(|| adviser.on(part))
        } else if joins_alternatives(term) && evaluator.hits(term, author)?.is_empty() {
            Some("+ asks for one device that is both; for either, write a comma".to_owned())
        } else {
            None
        };
        advised.extend(advice.map(|advice| (term.text.as_str(), advice)));
    }
    Ok(advised)
}

/// The first part that spells a name which nothing here has.
fn unknown_name_in<'t>(
    evaluator: &mut Evaluator,
    term: &'t Term,
    author: Author,
) -> Result<Option<&'t Part>> {
    for part in &term.parts {
        if matches!(
            part,
            Part::Name(_) | Part::Glob(_) | Part::AnyOf(_) | Part::Driver(_)
        ) && evaluator.hits_of_part(part, author)?.is_empty()
        {
            return Ok(Some(part));
        }
    }
    Ok(None)
}

/// Whether `text`, taken as a term, matches a device.
fn would_match(evaluator: &mut Evaluator, text: &str, author: Author) -> bool {
    let hits =
        parse_term(text, &mut Allowance::full()).and_then(|term| evaluator.hits(&term, author));
    hits.is_ok_and(|hits| hits.iter().any(|hit| hit.matched == Match::Yes))
}

/// `[10]` is a glob's 1 or 0, and `[0-39]` is Slurm's forty numbers. Each could be the other.
fn doubt_about_brackets(evaluator: &mut Evaluator, term: &Term, author: Author) -> Option<String> {
    let (before, inside, after) = first_brackets(&term.text)?;
    let (first, last) = inside.split_once('-').unwrap_or((inside, inside));
    if last.parse::<u32>().is_err() || first.parse::<u32>().is_err() {
        return None;
    }
    if first.len() > last.len() && !is_range_list(inside) && !could_be_listed(first) {
        return Some(format!(
            "{} is read as any one of those digits; for the numbers, write [{last}-{first}]",
            quote(&term.text)
        ));
    }
    if last.len() < 2 {
        return None;
    }
    let (text, highest) = (quote(&term.text), [before, last, after].concat());
    let has_highest = would_match(evaluator, &highest, author);
    if first == inside && has_highest {
        return Some(format!(
            "{text} is read as any one of those digits; for the number, write {highest}, and \
             for the digits put commas between them"
        ));
    }
    (is_range_list(inside) && !has_highest && could_be_digits(first, last)).then(|| {
        format!(
            "{text} is read as the numbers from {first} to {last}; for single digits, put commas \
             between them"
        )
    })
}

/// In `numa=0,1` and `^kind=vf,sf`, the comma ends the property.
fn doubt_about_second_value(
    evaluator: &mut Evaluator,
    terms: &[Term],
    author: Author,
) -> Result<Option<String>> {
    for (first, second) in terms.iter().zip(terms.iter().skip(1)) {
        let Some(meant) = as_second_value(first, second) else {
            continue;
        };
        let reading = match (first.parts.last(), &second.parts[..]) {
            (Some(Part::Numa(_)), [Part::Indices(_)]) => "an index",
            _ if evaluator.hits(second, author)?.is_empty()
                && would_match(evaluator, &meant, author) =>
            {
                "a device, which does not exist"
            }
            _ => continue,
        };
        return Ok(Some(format!(
            "{} after {} is read as {reading}; for a second value, write {},{meant}",
            quote(&second.text),
            quote(&first.text),
            first.text
        )));
    }
    Ok(None)
}

/// In `mlx5_0,3` the 3 is an index, which need not be that of `mlx5_3`.
fn doubt_about_number_after_name(
    evaluator: &mut Evaluator,
    terms: &[Term],
    author: Author,
) -> Result<Option<String>> {
    let mut last_name = None;
    for term in terms {
        let [Part::Indices(range)] = &term.parts[..] else {
            last_name = match &term.parts[..] {
                [Part::Name(name)] => stem_and_number(name),
                _ => None,
            };
            continue;
        };
        let Some((stem, first)) = last_name else {
            continue;
        };
        for index in [*range.start(), *range.end()] {
            let namesakes =
                evaluator.hits_of_part(&Part::Name(format!("{stem}{index}")), author)?;
            if namesakes
                .iter()
                .any(|hit| hit.matched == Match::Yes && hit.device.index != index)
            {
                return Ok(Some(format!(
                    "{} is read as an index, and {stem}{index} has another; for names, write \
                     {stem}[{first},{}]",
                    quote(&term.text),
                    term.text
                )));
            }
        }
    }
    Ok(None)
}

/// `numa=1`, for `numa=0` and `1`.
pub(crate) fn as_second_value(first: &Term, second: &Term) -> Option<String> {
    let (property, _) = first.text.trim_start_matches('=').rsplit_once('=')?;
    second
        .is_name()
        .then(|| format!("{property}={}", second.text))
}

/// Whether a person might write `[first-last]` for a run of digits and some more. Nobody writes
/// `[0-15]` for 0, 1 and 5, or `[0-23]` for 0 to 3.
fn could_be_digits(first: &str, last: &str) -> bool {
    let ([.., low], [high, next, ..]) = (first.as_bytes(), last.as_bytes()) else {
        return false;
    };
    could_be_listed(&[first, last].concat()) && high - low > 1 && next - high > 1
}

/// Whoever lists a glob's digits writes each once, and in order.
fn could_be_listed(digits: &str) -> bool {
    digits.bytes().is_sorted_by(|a, b| a < b)
}

/// `mlx5_0+mlx5_1` and `numa=0+numa=1` read like "this plus that".
fn joins_alternatives(term: &Term) -> bool {
    let mut neighbours = term.parts.iter().zip(term.parts.iter().skip(1));
    neighbours.any(|(first, second)| match first {
        Part::Group(_) | Part::Near(_) | Part::NearGpus => false,
        _ if first.names_devices() => second.names_devices(),
        _ => discriminant(first) == discriminant(second),
    })
}
