//! The topology file: which devices belong to which GPU, where the PCI tree does not tell.
//! `docs/gpus.md` describes the format.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use toml::de::{DeTable, DeValue};

use super::{Device, PciAddress, is_file_name};
use crate::limits;
use crate::phrase::quote;

pub const TOPOLOGY_FILE: &str = "/etc/rdma-hook/topology.toml";
/// Every version up to this one must stay readable.
pub const TOPOLOGY_VERSION: u32 = 1;

/// The devices of each GPU that the file names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pairs(pub BTreeMap<PciAddress, Vec<Partner>>);

#[derive(Clone, Debug, PartialEq)]
pub enum Partner {
    /// It stands for the VFs and scalable functions that are carved from it too.
    Address(PciAddress),
    Name(String),
}

impl Partner {
    pub fn parse(text: &str) -> Option<Self> {
        match PciAddress::parse(text) {
            Some(address) => Some(Self::Address(address)),
            None => (is_file_name(text) && !text.contains([':', ',', ' ']))
                .then(|| Self::Name(text.to_owned())),
        }
    }

    pub fn is(&self, device: &Device) -> bool {
        let function = &device.function;
        match self {
            Self::Address(address) => {
                function.pci() == Some(*address) || function.carved_from() == Some(*address)
            }
            Self::Name(name) => device
                .name()
                .is_some_and(|own| own.eq_ignore_ascii_case(name)),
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
    /// Those of this machine's file, which need not exist.
    pub fn installed() -> Result<Self> {
        let path = Path::new(TOPOLOGY_FILE);
        match limits::read_optional_file(path, limits::TOPOLOGY_FILE)? {
            Some(bytes) => Self::parse(limits::text(&bytes, path)?).map_err(|error| {
                anyhow!(
                    "{TOPOLOGY_FILE}: {error:#}; correct it, or write it anew with \
 `rdma-hook topology --output`"
                )
            }),
            None => Ok(Self::default()),
        }
    }

    pub fn of(&self, gpu: PciAddress) -> &[Partner] {
        self.0.get(&gpu).map_or(&[], Vec::as_slice)
    }

    pub fn parse(text: &str) -> Result<Self> {
        let line_at = |offset: usize| format!("line {}", limits::line_at(text.as_bytes(), offset));
        let file = DeTable::parse(text).map_err(|error| {
            let line = line_at(error.span().unwrap_or_default().start);
            anyhow!("{line}: not valid TOML: {}", error.message())
        })?;
        check_version(file.get_ref().get("version").map(|it| it.get_ref()))?;

        let mut pairs = Self::default();
        for (key, value) in file.get_ref() {
            match (key.get_ref().as_ref(), value.get_ref()) {
                ("version", _) => {}
                ("gpus", DeValue::Table(gpus)) => {
                    for (gpu, partners) in gpus {
                        pairs
                            .add(gpu.get_ref(), partners.get_ref())
                            .with_context(|| line_at(gpu.span().start))?;
                    }
                }
                (other, _) => bail!(
                    "{}: unknown key {}; the file has version, and then the table [gpus]",
                    line_at(key.span().start),
                    quote(other)
                ),
            }
        }
        Ok(pairs)
    }

    fn add(&mut self, gpu: &str, value: &DeValue) -> Result<()> {
        const FORM: &str = "write a GPU's devices as a list, such as [\"0000:18:00.0\"]";
        let address = gpu.trim().parse().with_context(|| quote(gpu))?;
        let mut partners = Vec::new();
        for item in value.as_array().context(FORM)? {
            let text = item.get_ref().as_str().context(FORM)?;
            let partner = Partner::parse(text.trim());
            partners.push(partner.with_context(|| {
                format!("{} is neither a PCI address nor an RDMA name", quote(text))
            })?);
        }
        self.insert(address, partners)
    }

    pub fn insert(&mut self, address: PciAddress, partners: Vec<Partner>) -> Result<()> {
        ensure!(
            !partners.is_empty(),
            "name a device for the GPU, or take its line out"
        );
        ensure!(
            partners.len() <= limits::PARTNERS && self.0.len() < limits::GPUS,
            "the file passes the limit of {} GPUs with {} devices each",
            limits::GPUS,
            limits::PARTNERS
        );
        ensure!(
            self.0.insert(address, partners).is_none(),
            "the GPU {address} appears twice"
        );
        Ok(())
    }
}

fn check_version(value: Option<&DeValue>) -> Result<()> {
    let number = value.and_then(DeValue::as_integer);
    match number.and_then(|it| u32::from_str_radix(it.as_str(), it.radix()).ok()) {
        Some(1..=TOPOLOGY_VERSION) => Ok(()),
        Some(0) | None => bail!("it must start with version = {TOPOLOGY_VERSION}"),
        Some(version) => bail!(
            "it has format version {version}, newer than this rdma-hook reads \
             ({TOPOLOGY_VERSION}); upgrade rdma-hook"
        ),
    }
}
