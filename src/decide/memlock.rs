//! The policy's `memlock`: how much memory a container with a device may lock.

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit};

pub const UNLIMITED: u64 = u64::MAX;

/// Each with its bytes. A single letter is binary, as it is to Docker and systemd.
const UNITS: [(&str, u64); 5] = [
    ("b", 1),
    ("k", 1 << 10),
    ("m", 1 << 20),
    ("g", 1 << 30),
    ("t", 1 << 40),
];

/// `RLIMIT_MEMLOCK`, in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    pub soft: u64,
    pub hard: u64,
}

impl Limit {
    /// `None` if the container's limit is that high already, or if its engine cannot set it. The
    /// engine has started this process too, so a container without a limit inherits this one's.
    pub fn for_container(own: Option<Self>, wanted: u64, engine_may_raise: bool) -> Option<Self> {
        let (soft, hard) = getrlimit(Resource::RLIMIT_MEMLOCK).ok()?;
        let current = own.unwrap_or(Self { soft, hard });
        let is_possible = engine_may_raise || wanted <= hard;
        (current.soft < wanted && is_possible).then_some(Self {
            soft: wanted,
            hard: current.hard.max(wanted),
        })
    }
}

/// `None` for `keep`. A bare number is refused: to `ulimit` it is KiB, and to Docker bytes.
pub fn parse(text: &str) -> Result<Option<u64>> {
    match text.trim().to_ascii_lowercase().as_str() {
        "keep" => Ok(None),
        "unlimited" | "infinity" | "-1" => Ok(Some(UNLIMITED)),
        size => parse_size(size).map(Some).context(FORM),
    }
}

pub const FORM: &str = "must be \"keep\", \"unlimited\" or a size with its unit, such as \"64GiB\"";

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
