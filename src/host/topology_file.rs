//! The topology file: which devices belong to which GPU, and which are no network, where only root can
//! find that out.
//! `docs/selection.md` describes the format.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Deserializer};

use super::file_name::is_file_name;
use super::pci_address::PciAddress;
use crate::input_limits;
use crate::phrase::quote;
use crate::toml_file::{TomlFile, read_value};

pub(crate) const TOPOLOGY_FILE: &str = "/etc/rdma-hook/topology.toml";
pub(crate) const TOPOLOGY_FILE_NAME: &str = "topology.toml";
/// Every version up to this one must stay readable.
pub(crate) const TOPOLOGY_VERSION: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Topology {
    pub pairs: Pairs,
    /// The functions through which an HGX board's NVSwitches are managed. They reach no other node.
    pub nvswitch_management: BTreeSet<PciAddress>,
}

/// The devices of each GPU that the file names.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Pairs(pub BTreeMap<PciAddress, Vec<Partner>>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Partner {
    /// It stands for the VFs and scalable functions that are carved from it too.
    Address(PciAddress),
    Name(String),
}

impl Partner {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        match PciAddress::parse(text) {
            Some(address) => Some(Self::Address(address)),
            None => (is_file_name(text) && !text.contains([':', ',', ' ']))
                .then(|| Self::Name(text.to_owned())),
        }
    }
}

impl fmt::Display for Partner {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Address(address) => address.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

impl Pairs {
    pub(crate) fn of(&self, gpu: PciAddress) -> &[Partner] {
        self.0.get(&gpu).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn insert(&mut self, address: PciAddress, partners: Vec<Partner>) -> Result<()> {
        ensure!(
            !partners.is_empty(),
            "name a device for the GPU, or take its line out"
        );
        ensure!(
            partners.len() <= input_limits::PARTNERS && self.0.len() < input_limits::GPUS,
            "the file passes the limit of {} GPUs with {} devices each",
            input_limits::GPUS,
            input_limits::PARTNERS
        );
        ensure!(
            self.0.insert(address, partners).is_none(),
            "the GPU {address} appears twice"
        );
        Ok(())
    }
}

impl Topology {
    /// This machine's file, which need not exist. The NRI plugin puts the Helm chart's
    /// beside its copy of the hook, since `/etc` may be read-only, and that one comes first.
    pub(crate) fn installed() -> Result<Self> {
        let delivered = std::env::current_exe().map(|it| it.with_file_name(TOPOLOGY_FILE_NAME));
        for path in delivered
            .iter()
            .map(PathBuf::as_path)
            .chain([Path::new(TOPOLOGY_FILE)])
        {
            if let Some(bytes) =
                input_limits::read_optional_file(path, input_limits::TOPOLOGY_FILE)?
            {
                return Self::from_bytes(&bytes, path);
            }
        }
        Ok(Self::default())
    }

    pub(crate) fn from_bytes(bytes: &[u8], path: &Path) -> Result<Self> {
        Self::parse(input_limits::text(bytes, path)?, path).map_err(|error| {
            anyhow!("{error:#}; correct it, or write it anew with `rdma-hook topology --output`")
        })
    }

    fn parse(text: &str, path: &Path) -> Result<Self> {
        let file = TomlFile::parse(text, path)?;
        // A newer version may have keys that this one does not know.
        check_version(&file).with_context(|| path.display().to_string())?;
        let Contents {
            gpus,
            nvswitch_management,
            ..
        } = file.deserialize()?;

        let mut pairs = Pairs::default();
        for (entry, Partners(partners)) in file.entries_in("gpus").zip(gpus.into_values()) {
            let address = entry.key.trim().parse();
            let added = address.and_then(|address| pairs.insert(address, partners));
            added.with_context(|| file.place(&entry))?;
        }
        Ok(Self {
            pairs,
            nvswitch_management,
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents {
    #[serde(rename = "version")]
    _version: u32,
    #[serde(default)]
    gpus: BTreeMap<String, Partners>,
    #[serde(default, deserialize_with = "addresses")]
    nvswitch_management: BTreeSet<PciAddress>,
}

#[derive(Deserialize)]
struct Partners(#[serde(deserialize_with = "partners")] Vec<Partner>);

fn partners<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<Partner>, D::Error> {
    const FORM: &str = "write a GPU's devices as a list, such as [\"0000:18:00.0\"]";
    read_value(value, |value| {
        let mut partners = Vec::new();
        for item in value.as_array().context(FORM)? {
            let text = item.as_str().context(FORM)?;
            let neither = || format!("{} is neither a PCI address nor an RDMA name", quote(text));
            partners.push(Partner::parse(text.trim()).with_context(neither)?);
        }
        Ok(partners)
    })
}

fn addresses<'de, D: Deserializer<'de>>(value: D) -> Result<BTreeSet<PciAddress>, D::Error> {
    const FORM: &str = "write a list of PCI addresses, such as [\"0000:05:00.0\"]";
    read_value(value, |value| {
        let items = value.as_array().context(FORM)?.iter();
        items
            .map(|item| item.as_str().context(FORM)?.trim().parse())
            .collect()
    })
}

fn check_version(file: &TomlFile) -> Result<()> {
    let number = file
        .entry("version")
        .and_then(|entry| entry.value.as_integer());
    match number.and_then(|it| u32::from_str_radix(it.as_str(), it.radix()).ok()) {
        Some(1..=TOPOLOGY_VERSION) => Ok(()),
        Some(0) | None => bail!("it must start with version = 1"),
        Some(version) => bail!(
            "it has format version {version}, newer than this rdma-hook reads \
             ({TOPOLOGY_VERSION}); upgrade rdma-hook"
        ),
    }
}
