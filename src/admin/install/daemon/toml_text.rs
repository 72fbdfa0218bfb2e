//! Changing single lines of a TOML file. Every other byte stays where it is, comments included.
//!
//! `toml_edit` writes the whole file anew: it changes line endings, quotes and the order of dotted
//! keys, and drops the comments above what it removes.

use std::ops::Range;

use anyhow::{Context, Result};
use toml::de::DeTable;

use crate::admin::install::toml_values::{flattened, parse, value_at};
use crate::phrase::joined;

/// `a."b.c".d`
pub(crate) fn dotted(keys: &[impl AsRef<str>]) -> String {
    joined(keys.iter().map(|key| as_key(key.as_ref())), ".")
}

pub(crate) fn with_first_line(text: &str, line: &str) -> String {
    let body = text.trim_start_matches('\u{feff}');
    let byte_order_mark = text.strip_suffix(body).unwrap_or_default();
    format!("{byte_order_mark}{line}{}{body}", line_ending(text))
}

/// Puts `literal` in the place of the value that `keys` lead to, if there is one.
pub(crate) fn replace(text: &str, keys: &[&str], literal: &str) -> String {
    span_of(text, keys).map_or(text.to_owned(), |span| spliced(text, span, literal))
}

/// Sets the string that `keys` lead to. A table that is new goes to the end of the file.
pub(crate) fn set(text: &str, keys: &[&str], value: &str) -> Result<String> {
    if span_of(text, keys).is_some() {
        return Ok(replace(text, keys, &quoted(value)));
    }
    let newline = line_ending(text);
    let mut text = text.to_owned();
    if !text.is_empty() && !text.ends_with('\n') {
        text += newline;
    }
    let assignment = |keys: &[&str]| format!("{} = {}", dotted(keys), quoted(value));

    let (table, key) = keys.split_at(keys.len().saturating_sub(1));
    let (header, line) = (dotted(table), assignment(key));
    let mut attempts = vec![format!("{text}{newline}[{header}]{newline}{line}{newline}")];
    // That is no valid TOML if the table is there already, or lies in one that is written inline.
    for (table, rest) in (1..keys.len()).rev().map(|depth| keys.split_at(depth)) {
        let Some(span) = span_of(&text, table) else {
            continue;
        };
        let mut insert = |at: usize, new: String| attempts.push(spliced(&text, at..at, &new));
        match text.as_bytes().get(span.start) {
            Some(b'[') => insert(lines_around(&text, &span).end, assignment(rest) + newline),
            Some(b'{') => {
                // The form without a comma comes first, as TOML 1.0 has none before a closing brace.
                insert(span.start + 1, format!(" {} ", assignment(rest)));
                insert(span.start + 1, format!(" {},", assignment(rest)));
            }
            _ => {}
        }
    }
    let has_value =
        |text: &String| parse(text).is_ok_and(|it| value_at(&it, keys) == Some(&value.into()));
    attempts
        .into_iter()
        .find(has_value)
        .with_context(|| format!("there is no place for {}", dotted(keys)))
}

/// Removes the line of the value, or of the table's header, that `keys` lead to. `None` if that would
/// take any other value with it.
pub(crate) fn remove_line(text: &str, keys: &[&str]) -> Option<String> {
    let span = span_of(text, keys)?;
    let mut line = lines_around(text, &span);
    let is_header = text.get(span)?.starts_with('[');
    // `set` has put a blank line before a header.
    let line_above = text.get(..line.start)?.split_inclusive('\n').next_back();
    if is_header && let Some(blank @ ("\n" | "\r\n")) = line_above {
        line.start -= blank.len();
    }
    let shorter = spliced(text, line, "");
    let mut expected = flattened(parse(text).ok()?);
    expected.retain(|(path, _)| path != keys);
    (flattened(parse(&shorter).ok()?) == expected).then_some(shorter)
}

fn line_ending(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}

fn as_key(name: &str) -> String {
    let is_bare = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if !name.is_empty() && name.chars().all(is_bare) {
        name.to_owned()
    } else {
        quoted(name)
    }
}

/// A JSON string is a TOML string too.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// For a table, that is its header or its braces.
fn span_of(text: &str, keys: &[&str]) -> Option<Range<usize>> {
    let document = DeTable::parse(text).ok()?;
    let (first, others) = keys.split_first()?;
    let mut value = document.get_ref().get(*first)?;
    for key in others {
        value = value.get_ref().get(*key)?;
    }
    Some(value.span())
}

fn lines_around(text: &str, span: &Range<usize>) -> Range<usize> {
    let start = text.get(..span.start).and_then(|before| before.rfind('\n'));
    let rest = text.get(span.end..).and_then(|after| after.find('\n'));
    start.map_or(0, |it| it + 1)..rest.map_or(text.len(), |it| span.end + it + 1)
}

fn spliced(text: &str, span: Range<usize>, new: &str) -> String {
    let mut text = text.to_owned();
    text.replace_range(span, new);
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEYS: [&str; 3] = ["a", "b", "key"];

    #[test]
    fn a_value_finds_its_place_in_every_form_of_table() {
        for (before, after) in [
            ("x = 1\n#y = 2", "x = 1\n#y = 2\n\n[a.b]\nkey = \"v\"\n"),
            (
                "[a.b] # c\r\nx = 1\r\n",
                "[a.b] # c\r\nkey = \"v\"\r\nx = 1\r\n",
            ),
            ("[a.b]\nkey = 'old' # c\n", "[a.b]\nkey = \"v\" # c\n"),
            ("[a]\nb = { x = 1 }\n", "[a]\nb = { key = \"v\", x = 1 }\n"),
            ("[a]\nb = {}\n", "[a]\nb = { key = \"v\" }\n"),
            ("[a]\nb.x = 1\n", "[a]\nb.key = \"v\"\nb.x = 1\n"),
            ("[a.b.c]\nx = 1\n", "[a.b.c]\nx = 1\n\n[a.b]\nkey = \"v\"\n"),
        ] {
            assert_eq!(set(before, &KEYS, "v").unwrap(), after);
        }
    }

    #[test]
    fn a_line_goes_only_if_it_holds_nothing_else() {
        let without_key = remove_line("x = 1\n\n# why\n[a.b]\nkey = 'v'\n", &KEYS).unwrap();
        assert_eq!(
            remove_line(&without_key, &KEYS[..2]).unwrap(),
            "x = 1\n\n# why\n"
        );
        assert_eq!(remove_line("[a]\nb = { key = 'v', x = 1 }\n", &KEYS), None);
        assert_eq!(remove_line("[a.b]\nx = 1\n", &KEYS[..2]), None);
    }
}
