//! Pieces of messages: quoting, short lists and spelling hints.

use std::fmt::Display;

use crate::input_limits;

/// Quotes text that came from outside, cut to a readable length.
pub(crate) fn quote(text: &str) -> String {
    quote_up_to(text, 80)
}

pub(crate) fn quote_up_to(text: &str, longest: usize) -> String {
    let (shown, ellipsis) = cut(text, longest);
    format!("{shown:?}{ellipsis}")
}

pub(crate) fn shortened(text: &str, longest: usize) -> String {
    let (shown, ellipsis) = cut(text, longest);
    shown + ellipsis
}

/// At most `longest` characters, and an ellipsis if there were more.
fn cut(text: &str, longest: usize) -> (String, &'static str) {
    let shown: String = text.chars().take(longest).collect();
    let ellipsis = if shown.len() < text.len() { "..." } else { "" };
    (shown, ellipsis)
}

/// Escapes what could start a new line in a log, or steer a terminal.
pub(crate) fn printable(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if matches!(c, '"' | '\'' | '\\') {
            escaped.push(c)
        } else {
            escaped.extend(c.escape_debug())
        }
    }
    escaped
}

/// `a, b, c and 5 more`.
pub(crate) fn first_few<T: Display>(items: impl IntoIterator<Item = T>, few: usize) -> String {
    let mut items = items.into_iter();
    let shown = joined(items.by_ref().take(few), ", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

pub(crate) fn joined<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(separator)
}

/// `1 device`, `2 devices`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// ` (did you mean "link"?)`, or nothing if no candidate is close.
pub(crate) fn suggestion<T: AsRef<str>>(
    wrong: &str,
    candidates: impl IntoIterator<Item = T>,
) -> String {
    let wrong = wrong
        .chars()
        .take(input_limits::TERM)
        .collect::<String>()
        .to_lowercase();
    // A candidate is close if no more than a third of it has to change.
    let mut distance_to_beat = wrong.len().div_ceil(3) + 1;
    let mut suggestion = String::new();
    for candidate in candidates {
        let distance = strsim::osa_distance(&wrong, &candidate.as_ref().to_lowercase());
        if distance < distance_to_beat {
            distance_to_beat = distance;
            suggestion = format!(" (did you mean {}?)", quote(candidate.as_ref()));
        }
    }
    suggestion
}
