//! Terms that are valid, but on this host are probably not read as their writer meant them.

use anyhow::Result;

use super::foreign::mistake_in;
use super::names::every_name;
use super::parse::parse_term;
use super::words::{Allowance, first_brackets, has_rising_digits, is_range_list};
use super::{Author, Evaluator, Match, Part, Selection, Term};
use crate::host::{Device, Node};
use crate::phrase::quote;

/// Finding what a term was meant to be takes a look at every name, so only this many get one.
const MOST_LOOKS: usize = 16;

impl Evaluator<'_, '_> {
    /// A sentence for each such term, with what to write instead.
    pub fn doubts(&mut self, selection: &Selection, author: Author) -> Result<Vec<String>> {
        let mut doubts = Vec::new();
        for term in selection.terms() {
            doubts.extend(self.doubt_about_brackets(term, author));
        }
        for terms in [&selection.include, &selection.exclude] {
            doubts.extend(self.doubt_about_second_value(terms, author)?);
        }

        let mut looks = 0;
        for term in &selection.exclude {
            if looks < MOST_LOOKS && self.names_nothing(term, author)? {
                looks += 1;
                if let Some(advice) = self.advice_for(term, selection) {
                    let excluded = quote(&format!("^{}", term.text));
                    doubts.push(format!("{excluded} excludes nothing: {advice}"));
                }
            }
        }
        Ok(doubts)
    }

    /// Whether a name or a glob in `term` is no device's. Properties are not read for this.
    fn names_nothing(&mut self, term: &Term, author: Author) -> Result<bool> {
        for part in &term.parts {
            if matches!(part, Part::Name(_) | Part::Glob(_) | Part::AnyOf(_))
                && self.hits_of_part(part, author)?.is_empty()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether `text`, taken as a term, matches a device.
    fn would_match(&mut self, text: &str, author: Author) -> bool {
        let hits =
            parse_term(text, &mut Allowance::full()).and_then(|term| self.hits(&term, author));
        hits.is_ok_and(|hits| hits.iter().any(|hit| hit.matched == Match::Yes))
    }

    /// `[10]` is a glob's 1 or 0, and `[0-39]` is Slurm's forty numbers. Each could be the other.
    fn doubt_about_brackets(&mut self, term: &Term, author: Author) -> Option<String> {
        let (before, inside, after) = first_brackets(&term.text)?;
        let (first, last) = inside.split_once('-').unwrap_or((inside, inside));
        if last.len() < 2 || last.parse::<u32>().is_err() || first.parse::<u32>().is_err() {
            return None;
        }
        let (text, highest) = (quote(&term.text), [before, last, after].concat());
        let has_highest = self.would_match(&highest, author);
        if first == inside && has_highest {
            return Some(format!(
                "{text} is read as any one of those digits; for the number, write {highest}, and \
                 for the digits put commas between them"
            ));
        }
        (is_range_list(inside) && !has_highest && could_be_digits(first, last)).then(|| {
            format!(
"{text} is read as the numbers from {first} to {last}; for single digits, put commas \
between them")
        })
    }

    /// In `numa=0,1` and `^kind=vf,sf`, the comma ends the property.
    fn doubt_about_second_value(
        &mut self,
        terms: &[Term],
        author: Author,
    ) -> Result<Option<String>> {
        for (first, second) in terms.iter().zip(terms.iter().skip(1)) {
            let Some(meant) = as_second_value(first, second) else {
                continue;
            };
            let reading = match (first.parts.last(), &second.parts[..]) {
                (Some(Part::Numa(_)), [Part::Indices(_)]) => "an index",
                _ if self.hits(second, author)?.is_empty() && self.would_match(&meant, author) => {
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

    /// `None` for a name that is just another host's, so that one value fits a fleet.
    fn advice_for(&self, term: &Term, selection: &Selection) -> Option<String> {
        if let Some(mistake) = mistake_in(term) {
            return Some(mistake);
        }
        let devices = self.host().devices();
        let names: Vec<_> = devices.iter().flat_map(every_name).collect();
        // To NCCL, one `=` makes all the names after it exact.
        let is_exact = selection.terms().any(|term| term.text.starts_with('='));
        term.parts.iter().find_map(|part| match part {
            Part::Name(name) => management_advice(name, devices)
                .or_else(|| prefix_advice(name, &names).filter(|_| !is_exact))
                .or_else(|| spelling_advice(name, &names)),
            Part::Glob(pattern) => glob_advice(pattern.as_str(), &names),
            Part::AnyOf(parts) => match parts.first() {
                Some(Part::Name(name)) => spelling_advice(name, &names),
                _ => None,
            },
            _ => None,
        })
    }
}

/// `numa=1`, for `numa=0` and `1`.
pub(super) fn as_second_value(first: &Term, second: &Term) -> Option<String> {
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
    has_rising_digits(&[first, last].concat()) && high - low > 1 && next - high > 1
}

fn management_advice(name: &str, devices: &[Device]) -> Option<String> {
    if !Node::is_management_name(name) {
        return None;
    }
    let has_it = |device: &&Device| device.nodes().any(|node| node.name == name);
    let owner = devices.iter().find(has_it)?.name()?;
    Some(format!(
        "name its device, {owner}; the policy's \"management\" says who gets such nodes"
    ))
}

fn prefix_advice(name: &str, names: &[&str]) -> Option<String> {
    let longer = names
        .iter()
        .find(|known| known.to_ascii_lowercase().starts_with(name))?;
    Some(format!(
        "a name is exact here, and no prefix as it is to NCCL; for {longer}, write {name}*"
    ))
}

fn spelling_advice(name: &str, names: &[&str]) -> Option<String> {
    let known = names.iter().find(|known| is_slip_for(name, known))?;
    Some(format!("did you mean {}?", quote(known)))
}

/// Two names that differ only in their numbers are two devices, and not a slip of the pen.
fn is_slip_for(name: &str, known: &str) -> bool {
    let known = known.to_ascii_lowercase();
    let is_close = strsim::osa_distance(name, &known) <= (known.len() / 3).min(2);
    is_close
        && !known.starts_with(name)
        && last_digit(name) == last_digit(&known)
        && shape_of(name) != shape_of(&known)
}

fn last_digit(name: &str) -> Option<char> {
    name.chars().rfind(char::is_ascii_digit)
}

/// The name with each number as one `0`.
fn shape_of(name: &str) -> Vec<char> {
    let mut shape: Vec<_> = name
        .chars()
        .map(|c| if c.is_ascii_digit() { '0' } else { c })
        .collect();
    shape.dedup_by(|a, b| *a == '0' && *b == '0');
    shape
}

/// A regular expression writes `.*` for a glob's `*`, and a glob must match a name from its start.
fn glob_advice(pattern: &str, names: &[&str]) -> Option<String> {
    let unwrapped = pattern.trim_matches(['[', ']']);
    let guesses = [
        unwrapped.to_owned(),
        pattern.replace(".*", "*"),
        pattern.replace('-', "_"),
        format!("*{pattern}"),
        format!("{pattern}*"),
    ];
    let guess = guesses.into_iter().find(|guess| {
        let glob = glob::Pattern::new(guess);
        glob.is_ok_and(|glob| names.iter().any(|name| glob.matches(name)))
    })?;
    Some(format!("did you mean {}?", quote(&guess)))
}
