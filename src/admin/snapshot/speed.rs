//! Reading what version 3 has added: all that decides how fast RDMA is.

use anyhow::{Result, bail};

use super::fields::{Fields, file_name, hexadecimal, parsed, short_text};
use crate::host::{Details, Fact, NvidiaDriver, PcieLink, Software, Wiring};

pub(super) fn wiring(fields: &mut Fields) -> Result<Wiring> {
    let link = |text: &str| {
        text.split_once('x')
            .and_then(|(speed, lanes)| PcieLink::parse(speed, lanes))
    };
    let yes = |text: &str| (text == "yes").then_some(true);
    Ok(Wiring {
        link: Fact::from(fields.value("pcie", link)?).into(),
        best_link: Fact::from(fields.value("pcie-max", link)?).into(),
        iommu_group: fields.fact("iommu-group", parsed)?.into(),
        acs: fields.fact("acs", hexadecimal)?.into(),
        has_ats: fields.fact("ats", yes)?.into(),
        has_nvswitch_mark: fields.fact("nvswitch-mark", yes)?.into(),
    })
}

pub(super) fn details(fields: &mut Fields) -> Result<Details> {
    Ok(Details {
        firmware: fields.value("firmware", short_text)?,
        board: fields.value("board", short_text)?,
        abi: fields.value("abi", parsed)?,
        mtu: fields.value("mtu", parsed)?,
        pkey: fields.value("pkey", hexadecimal)?,
        full_pkey: fields.value("full-pkey", hexadecimal)?,
        p2p: fields.value("p2p", short_text)?,
    })
}

/// Takes a `machine`, `module`, `memory-peer` or `nvidia` line.
pub(super) fn software_line(
    software: &mut Software,
    keyword: &str,
    subject: &str,
    fields: &mut Fields,
) -> Result<()> {
    let mut text = |key| fields.value(key, short_text);
    match (keyword, subject) {
        ("machine", "vm" | "bare-metal") => {
            software.is_vm = Some(subject == "vm");
            software.kernel = text("kernel")?;
        }
        ("module", name) => drop(
            software
                .modules
                .insert(file_name(name)?, text("version")?.unwrap_or_default()),
        ),
        ("memory-peer", name) => drop(software.memory_peers.insert(file_name(name)?)),
        ("nvidia", "open" | "proprietary") => {
            let Some(version) = text("version")? else {
                bail!("nvidia needs its version=")
            };
            software.nvidia = Some(NvidiaDriver {
                version,
                is_open: subject == "open",
                topology_override: fields.value("override", parsed)?.unwrap_or(0),
            });
        }
        _ => bail!("a machine is vm or bare-metal, and nvidia is open or proprietary"),
    }
    Ok(())
}
