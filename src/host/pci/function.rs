//! The parent of an RDMA device: a PCI function, an auxiliary device below one, or nothing.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;

use serde::Deserialize;

use super::links::below_devices;
use super::vpd;
use super::wiring::Wiring;
use crate::host::directory::Directory;
use crate::host::fact::{Fact, Lazy};
use crate::host::net::Link;
use crate::host::pci_address::{PciAddress, split_at_last};
use crate::host::source::Source;

/// The PCI vendor.
pub(crate) const MELLANOX: u16 = 0x15b3;

/// Indices count the devices of one family after the other, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Family {
    Mlx4,
    Mlx5,
    MellanoxScalable,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Pf,
    Vf,
    Sf,
    /// No PCI function at all, as with soft RoCE.
    Virtual,
}

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Pf => "pf",
            Self::Vf => "vf",
            Self::Sf => "sf",
            Self::Virtual => "virtual",
        }
    }
}

/// For an auxiliary device, the attributes are those of the PCI function above it.
#[derive(Clone, Debug)]
pub(crate) struct Function {
    pub(crate) source: Rc<Source>,
    /// The directory, below `/sys/devices`.
    path: String,
    /// Where the last component of `path` starts.
    address_start: usize,
    /// The PCI function that this is, or that this is directly below, with the length of its path.
    pci: Option<(PciAddress, usize)>,
    is_scalable: bool,
    family: Family,
    driver: Lazy<Cow<'static, str>>,
    pub(crate) vendor: Lazy<u16>,
    pub(crate) model: Lazy<u16>,
    pub(crate) class: Lazy<u16>,
    pub(crate) numa: Lazy<u32>,
    pub(crate) physfn: Lazy<PciAddress>,
    pub(crate) total_vfs: Lazy<u32>,
    pub(crate) chip_id: Lazy<String>,
    /// In a box, since a start would pay for its size with each device.
    pub(crate) wiring: OnceCell<Box<Wiring>>,
}

impl Function {
    pub(crate) fn at(source: &Rc<Source>, path: String) -> Self {
        let (above, address) = split_last(&path);
        let pci = match PciAddress::parse(address) {
            Some(own) => Some((own, path.len())),
            None => PciAddress::parse(split_last(above).1).map(|pf| (pf, above.len())),
        };
        let family = if address.starts_with("mlx5_core.sf.") {
            Family::MellanoxScalable
        } else {
            Family::Other
        };
        Self {
            source: Rc::clone(source),
            address_start: path.len() - address.len(),
            is_scalable: address.contains(".sf."),
            path,
            pci,
            family,
            driver: Lazy::unread(),
            vendor: Lazy::unread(),
            model: Lazy::unread(),
            class: Lazy::unread(),
            numa: Lazy::unread(),
            physfn: Lazy::unread(),
            total_vfs: Lazy::unread(),
            chip_id: Lazy::unread(),
            wiring: OnceCell::new(),
        }
    }

    /// The function that a link below `/sys` leads to.
    pub(crate) fn behind(source: &Rc<Source>, link: &str) -> Option<Self> {
        let target = source.sys.read_link(link).ok()?;
        Some(Self::at(source, below_devices(&target)?.to_owned()))
    }

    /// Records the driver, which decides a PCI function's place in the index order.
    pub(crate) fn set_driver(&mut self, driver: Cow<'static, str>) {
        match (self.family, driver.as_ref()) {
            (Family::Other, "mlx4_core") => self.family = Family::Mlx4,
            (Family::Other, "mlx5_core") => self.family = Family::Mlx5,
            _ => {}
        }
        self.driver = Fact::Known(driver).into();
    }

    /// The directory, below `/sys/devices`.
    pub(crate) fn path(&self) -> &str {
        &self.path
    }

    /// `0000:3b:00.0`, `mlx5_core.sf.2` or `virtual`.
    pub(crate) fn address(&self) -> &str {
        self.path.get(self.address_start..).unwrap_or_default()
    }

    /// The PCI function that this is, or that this is directly below.
    pub(crate) fn pci(&self) -> Option<PciAddress> {
        self.pci.map(|(address, _)| address)
    }

    /// That PCI function's directory, below `/sys/devices`.
    pub(crate) fn pci_path(&self) -> Option<&str> {
        let (_, length) = self.pci?;
        self.path.get(..length)
    }

    /// The directory of each PCI function from its root port down to itself.
    pub(crate) fn way_from_root(&self) -> Vec<&str> {
        let mut paths = Vec::new();
        let mut path = self.pci_path().unwrap_or_default();
        while let (above, name) = split_last(path)
            && PciAddress::parse(name).is_some()
        {
            paths.insert(0, path);
            path = above;
        }
        paths
    }

    /// The address that selects this function: a scalable function does not answer to its PF's.
    pub(crate) fn own_pci(&self) -> Option<PciAddress> {
        self.pci().filter(|_| !self.is_scalable)
    }

    pub(crate) fn family(&self) -> Family {
        self.family
    }

    /// Whether Hyper-V has passed it to this VM, as on Azure.
    pub(crate) fn is_on_vmbus(&self) -> bool {
        self.path.contains("/VMBUS:") || self.path.contains("/MSFT1000:")
    }

    /// Devices without a parent all live in one directory, but are unrelated to each other.
    pub(crate) fn is_parentless(&self) -> bool {
        self.path == "virtual"
    }

    pub(crate) fn driver(&self) -> Fact<&str> {
        let driver = self
            .driver
            .get(|| self.read_linked_name("driver").map(Cow::from));
        driver.map(Cow::as_ref)
    }

    pub(crate) fn vendor(&self) -> Fact<u16> {
        self.vendor.get(|| self.read_id("vendor")).copied()
    }

    pub(crate) fn model(&self) -> Fact<u16> {
        self.model.get(|| self.read_id("device")).copied()
    }

    /// The PCI base class and subclass.
    pub(crate) fn class(&self) -> Fact<u16> {
        self.class.get(|| self.read_id("class")).copied()
    }

    pub(crate) fn numa(&self) -> Fact<u32> {
        self.numa.get(|| self.read_number("numa_node")).copied()
    }

    /// How many VFs the function can have.
    pub(crate) fn total_vfs(&self) -> Fact<u32> {
        self.total_vfs
            .get(|| self.read_number("sriov_totalvfs"))
            .copied()
    }

    /// The keyword `V3` of its vital product data, which is slow to read and closed to all but
    /// root.
    pub(crate) fn chip_id(&self) -> Fact<&str> {
        self.chip_id.get(|| self.read_chip_id()).map(String::as_str)
    }

    /// Whether it is a ConnectX's second PCI function, through which a GPU reaches that NIC.
    pub(crate) fn is_data_direct(&self) -> bool {
        self.vendor() == Fact::Known(MELLANOX) && self.model() == Fact::Known(0x2100)
    }

    /// For a VF, its physical function.
    pub(crate) fn physfn(&self) -> Fact<PciAddress> {
        self.physfn.get(|| self.read_physfn()).copied()
    }

    /// The physical function that a VF or scalable function is carved from.
    pub(crate) fn carved_from(&self) -> Option<PciAddress> {
        if self.is_scalable {
            self.pci()
        } else {
            self.physfn().known()
        }
    }

    pub(crate) fn kind(&self) -> Fact<Kind> {
        if self.pci.is_none() {
            return Fact::Known(Kind::Virtual);
        }
        if self.is_scalable {
            return Fact::Known(Kind::Sf);
        }
        match self.physfn() {
            Fact::Absent => Fact::Known(Kind::Pf),
            physfn => physfn.map(|_| Kind::Vf),
        }
    }

    pub(crate) fn is(&self, kind: Kind) -> bool {
        self.kind() == Fact::Known(kind)
    }

    /// The link layer that the PCI class implies. Unlike a port's, it shows in every network
    /// namespace.
    pub(crate) fn link_by_class(&self) -> Fact<Link> {
        self.class().filter_map(|class| match class {
            0x0200 => Some(Link::Ethernet),
            0x0207 | 0x0c06 => Some(Link::InfiniBand),
            _ => None,
        })
    }

    /// The network interfaces that `sys` shows on this function.
    pub(crate) fn read_interfaces(&self, sys: &Directory) -> Fact<Vec<String>> {
        if self.is_parentless() {
            return Fact::Absent;
        }
        Fact::from_read(sys.list(&format!("devices/{}/net", self.path)))
    }

    fn read_chip_id(&self) -> Fact<String> {
        self.read_binary("vpd").filter_map(|data| vpd::v3_in(&data))
    }

    pub(super) fn read_binary(&self, name: &str) -> Fact<Vec<u8>> {
        Fact::from_read(
            self.source
                .sys
                .read_whole(&format!("devices/{}/{name}", self.path)),
        )
    }

    fn read_physfn(&self) -> Fact<PciAddress> {
        self.read_linked_name("physfn")
            .filter_map(|address| PciAddress::parse(&address))
    }

    /// Takes the first four digits: a class has two more, for its programming interface.
    fn read_id(&self, name: &str) -> Fact<u16> {
        self.read(name)
            .filter_map(|text| u16::from_str_radix(text.get(2..6)?, 16).ok())
    }

    fn read_number(&self, name: &str) -> Fact<u32> {
        self.read(name).filter_map(|text| text.parse().ok())
    }

    pub(super) fn read(&self, name: &str) -> Fact<String> {
        match self.pci_path() {
            Some(pci) => Fact::from_read(self.source.sys.read(&format!("devices/{pci}/{name}"))),
            None => Fact::Absent,
        }
    }

    pub(super) fn read_linked_name(&self, link: &str) -> Fact<String> {
        let Some(pci) = self.pci_path() else {
            return Fact::Absent;
        };
        let target = Fact::from_read(self.source.sys.read_link(&format!("devices/{pci}/{link}")));
        target.map(|target| split_last(&target).1.to_owned())
    }
}

/// A path's directory and its last component.
fn split_last(path: &str) -> (&str, &str) {
    split_at_last(b'/', path).unwrap_or(("", path))
}
