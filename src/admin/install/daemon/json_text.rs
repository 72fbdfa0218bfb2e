//! Changing one member of a JSON text, and leaving every other byte as it is.

use std::ops::Range;

use anyhow::{Context, Result};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Deserializer, Value, json};

struct Member {
    key: String,
    /// From the blanks before its key to the end of its value.
    whole: Range<usize>,
    value: Range<usize>,
}

/// Sets the member that `keys` lead to. `text` must be a valid object.
pub fn set(text: &str, keys: &[&str], value: &Value) -> Result<String> {
    let mut object = start_of_object(text, 0..text.len()).context("it is no JSON object")?;
    let mut rest = keys;
    while let [key, inner @ ..] = rest {
        let members = members_at(text, object);
        let nested = inner
            .iter()
            .rev()
            .fold(value.clone(), |value, key| json!({ *key: value }));
        let Some(member) = members.iter().rfind(|member| member.key == *key) else {
            return Ok(append(
                text,
                object,
                members.last(),
                &format!("{}: {nested}", json!(key)),
            ));
        };
        match start_of_object(text, member.value.clone()) {
            Some(start) if !inner.is_empty() => (object, rest) = (start, inner),
            _ => return Ok(replaced(text, member.value.clone(), &nested.to_string())),
        }
    }
    Ok(text.to_owned())
}

/// Removes the member that `keys` lead to, if there is one.
pub fn remove(text: &str, keys: &[&str]) -> String {
    match range_to_remove(text, keys) {
        Some(range) => replaced(text, range, ""),
        None => text.to_owned(),
    }
}

/// The member, with one of the commas beside it.
fn range_to_remove(text: &str, keys: &[&str]) -> Option<Range<usize>> {
    let (last, outer) = keys.split_last()?;
    let mut members = members_at(text, start_of_object(text, 0..text.len())?);
    for key in outer {
        let member = members.iter().rfind(|member| member.key == *key)?;
        members = members_at(text, start_of_object(text, member.value.clone())?);
    }
    let position = members.iter().rposition(|member| member.key == *last)?;
    let own = &members.get(position)?.whole;
    let previous = position.checked_sub(1).and_then(|it| members.get(it));
    Some(match (previous, members.get(position + 1)) {
        (Some(previous), _) => previous.whole.end..own.end,
        (None, Some(next)) => own.start..next.whole.start,
        (None, None) => own.clone(),
    })
}

/// A new member gets the line break and indentation of the one before it.
fn append(text: &str, object: usize, last: Option<&Member>, member: &str) -> String {
    let Some(last) = last else {
        return replaced(text, object..object, &format!("\n  {member}"));
    };
    let whole = text.get(last.whole.clone()).unwrap_or_default();
    let (blanks, _) = whole.split_once('"').unwrap_or_default();
    replaced(
        text,
        last.whole.end..last.whole.end,
        &format!(",{blanks}{member}"),
    )
}

/// The place after the opening brace, if `range` holds an object.
fn start_of_object(text: &str, range: Range<usize>) -> Option<usize> {
    let value = text.get(range.clone())?;
    let inside = value
        .trim_start_matches('\u{feff}')
        .trim_start()
        .strip_prefix('{')?;
    Some(range.end - inside.len())
}

fn members_at(text: &str, mut start: usize) -> Vec<Member> {
    let mut members = Vec::new();
    while let Some((key, key_end)) = value_at::<String>(text, start)
        && let Some(after_colon) = after(text, key_end, ':')
        && let Some((IgnoredAny, end)) = value_at(text, after_colon)
    {
        let value = text.get(after_colon..end).unwrap_or_default();
        members.push(Member {
            key,
            whole: start..end,
            value: end - value.trim_start().len()..end,
        });
        match after(text, end, ',') {
            Some(next) => start = next,
            None => break,
        }
    }
    members
}

/// The value that starts there, after any blanks, and where it ends.
fn value_at<T: DeserializeOwned>(text: &str, start: usize) -> Option<(T, usize)> {
    let mut values = Deserializer::from_str(text.get(start..)?).into_iter();
    let value = values.next()?.ok()?;
    Some((value, start + values.byte_offset()))
}

fn after(text: &str, start: usize, punctuation: char) -> Option<usize> {
    let rest = text.get(start..)?.trim_start().strip_prefix(punctuation)?;
    Some(text.len() - rest.len())
}

fn replaced(text: &str, range: Range<usize>, new: &str) -> String {
    let mut text = text.to_owned();
    text.replace_range(range, new);
    text
}
