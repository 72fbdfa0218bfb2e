//! Cutting a selection into words, and expanding a shell's braces and Slurm's ranges.

use anyhow::{Result, bail, ensure};

use crate::input_limits;

/// Cuts `text` at each separator that is not between brackets or braces.
pub(crate) fn split_outside_brackets(text: &str, is_separator: impl Fn(char) -> bool) -> Vec<&str> {
    let mut depth = 0_usize;
    let cuts_here = |c| {
        match c {
            '[' | '{' => depth += 1,
            ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && is_separator(c)
    };
    text.split(cuts_here).collect()
}

pub(crate) fn is_separator(c: char) -> bool {
    matches!(c, ',' | ';') || c.is_whitespace()
}

/// How many more terms a selection may have. It is charged before a range is expanded.
pub(crate) struct Allowance(usize);

impl Allowance {
    pub(crate) fn full() -> Self {
        Self(input_limits::SELECTION_TERMS)
    }

    pub(crate) fn spend(&mut self, count: usize) -> Result<()> {
        self.check(count)?;
        self.0 -= count;
        Ok(())
    }

    fn check(&self, count: usize) -> Result<()> {
        ensure!(
            count <= self.0,
            "the selection has more than the limit of {} terms, with its ranges and braces \
             expanded; use index ranges, globs or a group",
            input_limits::SELECTION_TERMS
        );
        Ok(())
    }
}

/// The words that a shell would make of `mlx5_{0,3}` or `mlx5_{0..3}`.
pub(crate) fn expand_braces(word: &str, allowance: &Allowance) -> Result<Vec<String>> {
    let mut finished = Vec::new();
    let mut pending = vec![word.to_owned()];
    while let Some(word) = pending.pop() {
        let Some((before, rest)) = word.split_once('{') else {
            finished.push(word);
            continue;
        };
        let (inside, after) = up_to_closing_brace(rest)?;
        let choices = brace_choices(inside, allowance)?;
        allowance.check(finished.len() + pending.len() + choices.len())?;
        for choice in choices.iter().rev() {
            pending.push([before, choice, after].concat());
        }
    }
    Ok(finished)
}

fn up_to_closing_brace(text: &str) -> Result<(&str, &str)> {
    let mut depth = 1;
    let closes_the_first = |c| {
        match c {
            '{' => depth += 1,
            '}' => depth -= 1,
            _ => {}
        }
        depth == 0
    };
    match text.split_once(closes_the_first) {
        Some(halves) => Ok(halves),
        None => bail!("its {{ is not closed"),
    }
}

fn brace_choices(inside: &str, allowance: &Allowance) -> Result<Vec<String>> {
    let items = split_outside_brackets(inside, |c| matches!(c, ',' | ';'));
    let [only] = items[..] else {
        return Ok(items.iter().map(|item| item.trim().to_owned()).collect());
    };
    match only.split_once("..").or(only.split_once('-')) {
        Some((first, last)) if is_number(first) && is_number(last) => {
            numbers(first, last, allowance)
        }
        _ if is_number(only) => Ok(vec![only.to_owned()]),
        _ => bail!("between braces, write a list such as {{0,3}} or a range such as {{0..3}}"),
    }
}

/// The texts that `mlx5_[0-3,10]` stands for. `None` if there is no such range in `text`.
pub(crate) fn expand_ranges(text: &str, allowance: &Allowance) -> Result<Option<Vec<String>>> {
    let mut expanded = vec![String::new()];
    let mut has_range = false;
    let mut rest = text;
    while let Some((before, inside, after)) = first_brackets(rest) {
        let choices = if is_range_list(inside) {
            has_range = true;
            range_choices(inside, allowance)?
        } else {
            ensure!(
                !inside.contains(is_separator),
                "between brackets, write numbers such as [0,3-5]; list names without brackets"
            );
            vec![format!("[{inside}]")]
        };
        allowance.check(expanded.len().saturating_mul(choices.len()))?;
        expanded = each_with_each(&expanded, before, &choices);
        rest = after;
    }
    Ok(has_range.then(|| each_with_each(&expanded, rest, &[String::new()])))
}

fn each_with_each(starts: &[String], middle: &str, ends: &[String]) -> Vec<String> {
    let mut texts = Vec::new();
    for start in starts {
        for end in ends {
            texts.push([start, middle, end].concat());
        }
    }
    texts
}

/// What stands before, between and after the first pair of brackets.
pub(crate) fn first_brackets(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once('[')?;
    let (inside, after) = rest.split_once(']')?;
    Some((before, inside, after))
}

/// Brackets are a glob's too, where `[034]` and `[03-6]` are each one digit out of several.
pub(crate) fn is_range_list(inside: &str) -> bool {
    let is_numeric = |item| {
        let (first, last) = ends_of(item);
        is_number(first) && is_number(last)
    };
    let items = range_items(inside);
    if items.is_empty() || !items.iter().copied().all(is_numeric) {
        return false;
    }
    if items.len() > 1 {
        return true;
    }
    let Some((first, last)) = inside.split_once('-') else {
        return inside.trim().len() == 1;
    };
    // Numbers never get shorter, so `[03-6]` can only be a glob's, unless that would run downwards too.
    first.len() <= last.len() || first.bytes().last() > last.bytes().next()
}

fn range_items(inside: &str) -> Vec<&str> {
    let items = inside.split(is_separator);
    items.filter(|item| !item.is_empty()).collect()
}

fn ends_of(item: &str) -> (&str, &str) {
    item.split_once('-').unwrap_or((item, item))
}

/// `[00-11]` stands for `00` and for `0`, since names are written both ways.
fn range_choices(inside: &str, allowance: &Allowance) -> Result<Vec<String>> {
    let mut choices = Vec::new();
    for item in range_items(inside) {
        let (first, last) = ends_of(item);
        for number in numbers(first, last, allowance)? {
            if number.len() > 1 && number.starts_with('0') {
                choices.push(parse_number(&number).unwrap_or_default().to_string());
            }
            choices.push(number);
        }
        allowance.check(choices.len())?;
    }
    Ok(choices)
}

/// Each has at least as many digits as `first`.
fn numbers(first: &str, last: &str, allowance: &Allowance) -> Result<Vec<String>> {
    let width = first.len();
    let [first, last] = [first, last].map(|end| parse_number(end).unwrap_or_default());
    ensure!(first <= last, "a range runs upwards; write {last}-{first}");
    allowance.check((last - first).saturating_add(1))?;
    Ok((first..=last)
        .map(|number| format!("{number:0width$}"))
        .collect())
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// A number too large to represent is as missing as any other that is too large.
pub(crate) fn parse_number(text: &str) -> Option<usize> {
    is_number(text).then(|| text.parse().unwrap_or(usize::MAX))
}
