//! runc takes JSON strings with bytes that are not UTF-8, and with half of a surrogate pair, as in
//! `\ud800`. Rust's strings hold neither. While a config is edited, each is carried by a character
//! from the end of Unicode's last private plane, so that it can be written back as it was.

use std::borrow::Cow;

/// `\ud800` to `\udfff` are carried by the characters from here on.
const FIRST_SURROGATE: u32 = 0x10_f000;
/// The bytes are carried by the characters from here on.
const FIRST_BYTE: u32 = 0x10_ff00;
const SURROGATES: u32 = 0xd800;
/// The pairs that start with these spell characters that are not taken for stand-ins.
const ORDINARY_FIRST_HALVES: std::ops::Range<u32> = 0xd800..0xdbfc;
const SECOND_HALVES: std::ops::Range<u32> = 0xdc00..0xe000;
const ESCAPE_LENGTH: usize = 6;

pub(crate) fn put_in(json: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(json)
        && text.is_ascii()
        && !text.contains("\\ud")
        && !text.contains("\\uD")
    {
        return text.into();
    }
    let mut text = String::with_capacity(json.len());
    for chunk in json.utf8_chunks() {
        push_text(&mut text, chunk.valid());
        push_bytes(&mut text, chunk.invalid());
    }
    text.into()
}

pub(crate) fn take_out(json: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(json.len());
    for c in json.chars() {
        match u32::from(c) {
            code @ FIRST_BYTE.. => bytes.push((code - FIRST_BYTE) as u8),
            code @ FIRST_SURROGATE.. => {
                bytes.extend(format!("\\u{:04x}", code - FIRST_SURROGATE + SURROGATES).bytes());
            }
            _ => bytes.extend(c.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes
}

fn push_text(text: &mut String, mut rest: &str) {
    while let Some(c) = rest.chars().next() {
        let (length, stand_in) = match surrogate_at(rest) {
            Some(first) if starts_ordinary_pair(first, rest) => (2 * ESCAPE_LENGTH, None),
            Some(half) => (
                ESCAPE_LENGTH,
                char::from_u32(half - SURROGATES + FIRST_SURROGATE),
            ),
            None if rest.starts_with("\\\\") => (2, None),
            None => (c.len_utf8(), None),
        };
        let (piece, after) = rest.split_at(length);
        match stand_in {
            Some(stand_in) => text.push(stand_in),
            // A character that looks like a stand-in is carried as its bytes.
            None if u32::from(c) >= FIRST_SURROGATE => push_bytes(text, piece.as_bytes()),
            None => text.push_str(piece),
        }
        rest = after;
    }
}

fn push_bytes(text: &mut String, bytes: &[u8]) {
    for &byte in bytes {
        text.extend(char::from_u32(FIRST_BYTE + u32::from(byte)));
    }
}

fn starts_ordinary_pair(first: u32, text: &str) -> bool {
    let second = text.get(ESCAPE_LENGTH..).and_then(surrogate_at);
    ORDINARY_FIRST_HALVES.contains(&first) && second.is_some_and(|it| SECOND_HALVES.contains(&it))
}

/// The half of a pair that an escape at the start of `text` spells.
fn surrogate_at(text: &str) -> Option<u32> {
    let digits = text.strip_prefix("\\u")?.get(..4)?;
    let code = u32::from_str_radix(digits, 16).ok()?;
    (SURROGATES..SECOND_HALVES.end)
        .contains(&code)
        .then_some(code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_string_parses_and_is_written_back_as_it_was() {
        for json in [
            &b"\"caf\xe9 \xff\xf0\x9f\""[..],
            br#""\ud800 \udc00\udc00 \\ud800 \\\ud83d \udbff\udfff""#,
            "\"\u{e9}\u{10f000}\u{10ffe9}\"".as_bytes(),
        ] {
            let value: serde_json::Value = serde_json::from_str(&put_in(json)).unwrap();
            assert_eq!(take_out(&value.to_string()), json);
        }
    }

    /// Should this fail, `RawValue` can take the place of this file.
    #[test]
    fn serde_jsons_raw_value_refuses_a_string_that_runc_takes() {
        let latin_1 = b"\"caf\xe9\"";
        assert!(serde_json::from_slice::<&serde_json::value::RawValue>(latin_1).is_err());
    }

    #[test]
    fn a_whole_pair_is_its_character() {
        let text: String = serde_json::from_str(&put_in(br#""\uD83D\uDE00""#)).unwrap();
        assert_eq!(text, "\u{1f600}");
    }
}
