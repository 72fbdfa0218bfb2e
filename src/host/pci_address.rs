//! A PCI function's address.

use std::fmt;
use std::str::FromStr;

use anyhow::Context;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct PciAddress {
    domain: u32,
    bus: u8,
    slot: u8,
    function: u8,
}

impl PciAddress {
    /// Takes the kernel's form, lspci's (no domain) and nvidia-smi's (a domain of eight digits).
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (rest, function) = split_at_last(b'.', text)?;
        let (rest, slot) = split_at_last(b':', rest)?;
        let (domain, bus) = split_at_last(b':', rest).unwrap_or(("0", rest));
        let address = Self {
            domain: hexadecimal(domain)?,
            bus: hexadecimal(bus)?.try_into().ok()?,
            slot: hexadecimal(slot)?.try_into().ok()?,
            function: hexadecimal(function)?.try_into().ok()?,
        };
        (address.slot < 32 && address.function < 8).then_some(address)
    }

    /// Those three forms, for a glob to match. lspci leaves out only the domain 0.
    pub(crate) fn spellings(self) -> Vec<String> {
        let kernels = self.to_string();
        let mut spellings = vec![format!("0000{kernels}")];
        spellings.extend(kernels.strip_prefix("0000:").map(str::to_owned));
        spellings.push(kernels);
        spellings
    }

    /// Whether the two are functions of one card.
    pub(crate) fn shares_slot_with(self, other: Self) -> bool {
        (self.domain, self.bus, self.slot) == (other.domain, other.bus, other.slot)
    }
}

/// On texts this short, `rsplit_once` spends most of its time setting up its search.
pub(crate) fn split_at_last(separator: u8, text: &str) -> Option<(&str, &str)> {
    let position = text.bytes().rposition(|byte| byte == separator)?;
    Some((text.get(..position)?, text.get(position + 1..)?))
}

fn hexadecimal(digits: &str) -> Option<u32> {
    // The standard parser would take a sign.
    if digits.starts_with('+') {
        return None;
    }
    u32::from_str_radix(digits, 16).ok()
}

impl FromStr for PciAddress {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        Self::parse(text).context("not a PCI address such as 0000:3b:00.0")
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{:04x}:{:02x}:{:02x}.{:x}",
            self.domain, self.bus, self.slot, self.function
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_address_is_the_same_address() {
        for text in ["0000:3b:00.0", "3B:00.0", "00000000:3B:00.0", "0:3b:0.0"] {
            assert_eq!(PciAddress::parse(text).unwrap().to_string(), "0000:3b:00.0");
        }
        for text in [
            "",
            "3b",
            "3b:00",
            "3b:20.0",
            "3b:00.8",
            "100:00.0",
            "1:2:3:4.0",
            "+3b:00.0",
            "eth0:1.5",
        ] {
            assert_eq!(PciAddress::parse(text), None, "{text}");
        }
    }

    #[test]
    fn addresses_sort_by_number() {
        assert!(PciAddress::parse("ffff:01:00.0") < PciAddress::parse("10000:01:00.0"));
    }
}
