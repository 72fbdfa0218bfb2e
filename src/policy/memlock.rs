//! The policy's `memlock`: how much memory a container with a device may lock.

use anyhow::{Context, Result};

pub(crate) const UNLIMITED: u64 = u64::MAX;

/// Each with its bytes. A single letter is binary, as it is to Docker and systemd.
const UNITS: [(&str, u64); 5] = [
    ("b", 1),
    ("k", 1 << 10),
    ("m", 1 << 20),
    ("g", 1 << 30),
    ("t", 1 << 40),
];

/// `None` for `keep`. A bare number is refused: to `ulimit` it is KiB, and to Docker bytes.
pub(crate) fn parse(text: &str) -> Result<Option<u64>> {
    match text.trim().to_ascii_lowercase().as_str() {
        "keep" => Ok(None),
        "unlimited" | "infinity" | "-1" => Ok(Some(UNLIMITED)),
        size => parse_size(size).map(Some).context(FORM),
    }
}

pub(crate) const FORM: &str =
    "must be \"keep\", \"unlimited\" or a size with its unit, such as \"64GiB\"";

fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at_checked(text.find(char::is_alphabetic)?)?;
    let (letter, ending) = unit.split_at_checked(1)?;
    let (_, binary) = UNITS.iter().find(|(known, _)| *known == letter)?;
    let bytes = match ending {
        "" => *binary,
        "i" | "ib" if *binary > 1 => *binary,
        "b" if *binary > 1 => 1000_u64.pow(binary.ilog2() / 10),
        _ => return None,
    };
    number.trim().parse::<u64>().ok()?.checked_mul(bytes)
}
