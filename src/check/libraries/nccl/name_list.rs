//! A list such as `NCCL_IB_HCA`: `[^][=]name[:port[:rail[:plane]]],…`. Without `=`, a name is a prefix.
//! NCCL takes it literally, with any blanks and quotes.

use crate::host::{Device, Port};

/// NCCL reads no more.
const MOST_ENTRIES: usize = 32;

pub(crate) struct NameList<'a> {
    excludes: bool,
    is_exact: bool,
    /// Each name with its port, if it has one.
    entries: Vec<(&'a str, Option<i64>)>,
}

impl<'a> NameList<'a> {
    pub(super) fn parse(text: &'a str) -> Self {
        let without = |mark, text: &'a str| {
            text.strip_prefix(mark)
                .map_or((false, text), |rest| (true, rest))
        };
        let (excludes, text) = without('^', text);
        let (is_exact, text) = without('=', text);
        let entry_of = |entry: &'a str| {
            let mut fields = entry.split(':');
            let name = fields.next().filter(|it| !it.is_empty())?;
            let port = fields
                .next()
                .filter(|it| !it.is_empty())
                .map(|it| leading_number(it, 10).unwrap_or(0));
            Some((name, port.filter(|it| *it != -1)))
        };
        let entries = text.split(',').filter_map(entry_of).take(MOST_ENTRIES);
        Self {
            excludes,
            is_exact,
            entries: entries.collect(),
        }
    }

    /// An interface has no port.
    pub(super) fn takes(&self, name: &str, port: Option<u32>) -> bool {
        let is_listed = self
            .entries
            .iter()
            .any(|entry| self.matches(entry, name, port));
        (self.entries.is_empty() || is_listed) != self.excludes
    }

    pub(crate) fn takes_a_port_of(&self, device: &Device) -> bool {
        // Without a list, no port needs to be read.
        if self.entries.is_empty() {
            return !self.excludes;
        }
        let mut ports = device.ports().or_empty().iter();
        ports.any(|port| self.takes_port(device, port))
    }

    pub(crate) fn takes_port(&self, device: &Device, port: &Port) -> bool {
        self.takes(device.name().unwrap_or_default(), Some(port.number))
    }

    /// A prefix such as `mlx5` means whichever of those work.
    pub(crate) fn names_in_full(&self, device: &Device) -> bool {
        !self.excludes
            && self
                .entries
                .iter()
                .any(|(name, _)| device.name() == Some(name))
    }

    pub(crate) fn names_port(&self, device: &Device, port: u32) -> bool {
        let entry = (device.name().unwrap_or_default(), Some(port.into()));
        !self.excludes && self.entries.contains(&entry)
    }

    /// The names that ask for something, and match none of `ports`.
    pub(super) fn names_in_vain(&self, ports: &[(&str, u32)]) -> Vec<&'a str> {
        let is_met = |entry| {
            ports
                .iter()
                .any(|(name, port)| self.matches(entry, name, Some(*port)))
        };
        let entries = self
            .entries
            .iter()
            .filter(|entry| !self.excludes && !is_met(entry));
        entries.map(|(name, _)| *name).collect()
    }

    fn matches(
        &self,
        (listed, listed_port): &(&str, Option<i64>),
        name: &str,
        port: Option<u32>,
    ) -> bool {
        let is_its_name = if self.is_exact {
            name == *listed
        } else {
            name.starts_with(listed)
        };
        is_its_name
            && listed_port
                .zip(port)
                .is_none_or(|(listed, port)| listed == i64::from(port))
    }
}

/// As C's `strtoll` reads it: up to the first character that is no digit, and 0 if that is the first.
/// With the base 0, `0x` means 16 and `0` means 8. `None` if the number is too large.
pub(super) fn leading_number(text: &str, base: u32) -> Option<i64> {
    let text = text.trim_start_matches([' ', '\t', '\n', '\x0b', '\x0c', '\r']);
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let hexadecimal = unsigned.strip_prefix("0x").or(unsigned.strip_prefix("0X"));
    let (base, digits) = match (base, hexadecimal) {
        (0, Some(digits)) => (16, digits),
        (0, None) if unsigned.starts_with('0') => (8, unsigned),
        (0, None) => (10, unsigned),
        _ => (base, unsigned),
    };
    let mut digits = digits.chars().map_while(|c| c.to_digit(base));
    let number = digits.try_fold(0i64, |sum, digit| {
        sum.checked_mul(base.into())?.checked_add(digit.into())
    })?;
    Some(if text.starts_with('-') {
        -number
    } else {
        number
    })
}
