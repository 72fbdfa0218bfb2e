//! The parent of an RDMA device: a PCI function, an auxiliary device below one, or nothing.

use std::fmt;
use std::str::FromStr;

use anyhow::Context;

use super::Link;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PciAddress {
    domain: u32,
    bus: u8,
    slot: u8,
    function: u8,
}

impl PciAddress {
    /// Takes the kernel's form, lspci's (no domain) and nvidia-smi's (a domain of eight digits).
    pub fn parse(text: &str) -> Option<Self> {
        let hex = |digits: &str| {
            u32::from_str_radix(digits, 16)
                .ok()
                .filter(|_| !digits.starts_with('+'))
        };
        let (rest, function) = text.rsplit_once('.')?;
        let (rest, slot) = rest.rsplit_once(':')?;
        let (domain, bus) = rest.rsplit_once(':').unwrap_or(("0", rest));
        Some(Self {
            domain: hex(domain)?,
            bus: hex(bus)?.try_into().ok()?,
            slot: hex(slot).filter(|&slot| slot < 32)?.try_into().ok()?,
            function: hex(function)
                .filter(|&function| function < 8)?
                .try_into()
                .ok()?,
        })
    }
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

/// The runs of the index order, first to last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    Mlx4,
    Mlx5,
    MellanoxScalable,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Pf,
    Vf,
    Sf,
    /// No PCI function at all, as with soft RoCE.
    Virtual,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pf => "pf",
            Self::Vf => "vf",
            Self::Sf => "sf",
            Self::Virtual => "virtual",
        }
    }
}

/// For an auxiliary device, the attributes are those of the PCI function above it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Function {
    /// The directory, below `/sys/devices`.
    pub path: String,
    pub driver: Option<String>,
    pub vendor: Option<u16>,
    pub model: Option<u16>,
    /// Base class and subclass.
    pub class: Option<u16>,
    pub numa: Option<u32>,
    pub physfn: Option<PciAddress>,
    /// How many VFs the function can have.
    pub total_vfs: u32,
    /// As the container sees them.
    pub interfaces: Vec<String>,
}

impl Function {
    pub fn at(path: impl Into<String>) -> Self {
        Self {
            path: path.into(),
            ..Self::default()
        }
    }

    /// `0000:3b:00.0`, `mlx5_core.sf.2` or `virtual`.
    pub fn address(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// The directory of the PCI function that this is, or that this is directly below.
    pub fn pci_path(&self) -> Option<&str> {
        let is_pci = |path: &&str| {
            path.rsplit('/')
                .next()
                .and_then(PciAddress::parse)
                .is_some()
        };
        Some(self.path.as_str())
            .filter(is_pci)
            .or_else(|| self.path.rsplit_once('/').map(|(up, _)| up).filter(is_pci))
    }

    pub fn pci(&self) -> Option<PciAddress> {
        PciAddress::parse(self.pci_path()?.rsplit('/').next()?)
    }

    /// The address that selects this function: a scalable function does not answer to its PF's.
    pub fn own_pci(&self) -> Option<PciAddress> {
        self.pci().filter(|_| !self.is_scalable())
    }

    /// The physical function that a VF or scalable function is carved from.
    pub fn carved_from(&self) -> Option<PciAddress> {
        if self.is_scalable() {
            self.pci()
        } else {
            self.physfn
        }
    }

    pub fn kind(&self) -> Kind {
        match self.pci() {
            None => Kind::Virtual,
            Some(_) if self.is_scalable() => Kind::Sf,
            Some(_) if self.physfn.is_some() => Kind::Vf,
            Some(_) => Kind::Pf,
        }
    }

    /// The link layer that the PCI class implies. Unlike a port's, it shows in every network namespace.
    pub fn link_by_class(&self) -> Option<Link> {
        match self.class? {
            0x0200 => Some(Link::Ethernet),
            0x0207 | 0x0c06 => Some(Link::InfiniBand),
            _ => None,
        }
    }

    /// Devices without a parent all live in one directory, which makes them no siblings.
    pub fn is_parentless(&self) -> bool {
        self.path == "virtual"
    }

    pub fn family(&self) -> Family {
        match self.driver.as_deref() {
            _ if self.address().starts_with("mlx5_core.sf.") => Family::MellanoxScalable,
            Some("mlx4_core") => Family::Mlx4,
            Some("mlx5_core") => Family::Mlx5,
            _ => Family::Other,
        }
    }

    fn is_scalable(&self) -> bool {
        self.address().contains(".sf.")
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
