//! What the fields of one line say, whichever lines stand around it.

use std::rc::Rc;

use anyhow::{Context, Result, bail};

use super::fields::{Fields, file_name, hexadecimal, octal, parsed};
use crate::admin::snapshot::format::{GID_TYPES, LISTINGS, UNREADABLE, short_text, usual_mode};
use crate::admin::snapshot::setup::Setup;
use crate::host::{
    Details, Fact, Function, Gid, Holder, Link, Listing, Node, NodeFile, NvidiaDriver, PcieLink,
    Port, Reach, Software, Source, Wiring,
};
use crate::phrase::quote;

pub(super) fn function(source: &Rc<Source>, path: &str, fields: &mut Fields) -> Result<Function> {
    let mut function = Function::at(source, path.to_owned());
    if let Some(driver) = fields.take("driver") {
        function.set_driver(file_name(driver)?.into());
    }
    function.vendor = fields.fact("vendor", hexadecimal)?.into();
    function.model = fields.fact("model", hexadecimal)?.into();
    function.class = fields.fact("class", hexadecimal)?.into();
    function.numa = fields.fact("numa", parsed)?.into();
    function.physfn = Fact::from(fields.value("physfn", parsed)?).into();
    function.total_vfs = fields.fact("total-vfs", parsed)?.into();
    function.chip_id = fields.fact("vpd-v3", short_text)?.into();
    function.wiring = Box::new(wiring(fields)?).into();
    Ok(function)
}

fn wiring(fields: &mut Fields) -> Result<Wiring> {
    let link = |text: &str| {
        let (speed, lanes) = text.split_once('x')?;
        PcieLink::parse(speed, lanes)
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

pub(super) fn listing(fields: &mut Fields) -> Listing {
    for (word, listing) in LISTINGS {
        if fields.flag(word) {
            return listing;
        }
    }
    Listing::Listed
}

pub(super) fn details(fields: &mut Fields) -> Result<Details> {
    Ok(Details {
        firmware: fields.value("firmware", short_text)?,
        board: fields.value("board", short_text)?,
        abi: fields.value("abi", parsed)?,
        mtu: fields.value("mtu", parsed)?,
        is_set_up: fields.value("set-up", parsed)?,
        pkey: fields.value("pkey", hexadecimal)?,
        full_pkey: fields.value("full-pkey", hexadecimal)?,
        p2p: fields.value("p2p", short_text)?,
    })
}

pub(super) fn port(source: &Rc<Source>, number: u32, fields: &mut Fields) -> Result<Port> {
    let link = |text: &str| Some(Link::from_sysfs(text)).filter(|it| it.sysfs_name() == text);
    let state = |text: &str| short_text(&text.to_ascii_lowercase());
    let reach = |text: &str| Reach::ALL.into_iter().find(|it| it.name() == text);
    let mut port = Port::at(source, String::new(), number);
    port.link = fields.fact("link", link)?.into();
    port.state = fields.fact("state", state)?.into();
    port.rate = fields.fact("rate", short_text)?.into();
    port.sm_lid = fields.fact("sm-lid", parsed)?.into();
    let reach = fields.fact("gid", reach)?;
    let index = fields.value("gid-index", parsed)?;
    let kind = fields.value("gid-type", |text| {
        GID_TYPES.into_iter().find(|(name, ..)| *name == text)
    })?;
    let is_in_use = fields.flag("gid-in-use");
    let gid_of = |reach| {
        let mut gid = Gid::recorded(reach, index);
        if let Some((_, version, is_ipv4)) = kind {
            (gid.roce_version, gid.is_ipv4) = (Some(version), is_ipv4);
        }
        if is_in_use && reach == Reach::LinkLocal {
            gid.holder = Holder::Container;
        }
        gid
    };
    port.gid = reach.map(gid_of).into();
    Ok(port)
}

pub(super) fn node(name: String, fields: &mut Fields) -> Result<Node> {
    let number = match fields
        .positional()
        .context("a node needs its device number")?
    {
        UNREADABLE => None,
        number => Some(number.parse().with_context(|| quote(number))?),
    };
    let port = fields.value("port", parsed)?;
    let mode = fields.value("mode", octal)?.unwrap_or(usual_mode(&name));
    let file = match (fields.take("file"), number) {
        (None, Some(number)) => NodeFile::Device { number, mode },
        (None, None) | (Some("missing"), _) => NodeFile::Missing,
        (Some("plain"), _) => NodeFile::NotADevice,
        (Some(other), _) => {
            let number = other
                .parse()
                .context("file is missing, plain or a number")?;
            NodeFile::Device { number, mode }
        }
    };
    Ok(Node {
        name,
        ibdev: None,
        number,
        file,
        port,
    })
}

/// Takes a `machine`, `module`, `memory-peer` or `nvidia` line.
pub(super) fn add_software(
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
        ("module", name) => {
            let name = file_name(name)?;
            let version = text("version")?.unwrap_or_default();
            software.modules.insert(name, version);
        }
        ("memory-peer", name) => drop(software.memory_peers.insert(file_name(name)?)),
        ("nvidia", "open" | "proprietary") => {
            software.nvidia = Some(NvidiaDriver {
                version: text("version")?.context("nvidia needs its version=")?,
                is_open: subject == "open",
                topology_override: fields.value("override", parsed)?.unwrap_or(0),
            });
        }
        _ => bail!("a machine is vm or bare-metal, and nvidia is open or proprietary"),
    }
    Ok(())
}

/// Takes a `hook`, `check` or `policy` line.
pub(super) fn add_setup(
    setup: &mut Setup,
    keyword: &str,
    subject: &str,
    fields: &mut Fields,
) -> Result<()> {
    let name = || short_text(subject).with_context(|| format!("bad {keyword} {}", quote(subject)));
    match (keyword, fields.positional()) {
        ("hook", None) => setup.version = Some(name()?),
        ("check", Some(answer @ ("passed" | "failed"))) => {
            setup.checks.insert(name()?, answer == "failed");
        }
        ("policy", Some(value)) => {
            setup
                .policy_lines
                .insert(subject.to_owned(), value.to_owned());
        }
        _ => bail!("write hook VERSION, check NAME passed or failed, or policy KEY VALUE"),
    }
    Ok(())
}
