//! `list`: the host's devices. `docs/reference.md` documents the JSON; its fields are a promise.

use std::collections::HashSet;

use anyhow::Result;
use serde::Serialize;

use super::imagined::host_in;
use super::table::{Colour, Table};
use crate::cli::admin::ReportArgs;
use crate::host::{Device, Fact, Host, Kind, Link, Node, Port, Status};
use crate::output;
use crate::phrase::joined;

const HEADINGS: [&str; 12] = [
    "INDEX",
    "NAME",
    "ADDRESS",
    "KIND",
    "LINK",
    "Gb/s",
    "STATE",
    "GID",
    "NUMA",
    "INTERFACE",
    "NODES",
    "STATUS",
];

pub(crate) fn run(args: &ReportArgs) -> Result<()> {
    let host = host_in(args.snapshot.as_deref())?;
    if args.json {
        let devices = host
            .devices()
            .iter()
            .map(|device| DeviceJson::of(device, &host))
            .collect();
        return output::print(output::json(&ListJson { devices })?);
    }
    if host.lacks_uverbs_module() {
        log::warn!(
            "no device can be used: the kernel module ib_uverbs is not loaded (modprobe ib_uverbs)"
        );
    } else if host.devices().is_empty() {
        log::info!("this host has no RDMA device; `rdma-hook try` replays one that has");
    }
    output::print(table(&host).render(Colour::is_wanted()))
}

fn table(host: &Host) -> Table {
    // VFs and scalable functions go below their PF.
    let mut rows = host.devices_with_their_pfs();
    rows.sort_by_key(|(device, pf)| (pf.unwrap_or(device).index, pf.is_some()));

    let mut table = Table::new(&HEADINGS);
    for (device, pf) in rows {
        let indent = if pf.is_some() { "  " } else { "" };
        let (mut status, colour) = status_cell(device);
        if host.manages_nvswitches(device) {
            status += ", NVSwitch management";
        }
        let cells: [&str; 12] = [
            &device.index.to_string(),
            &format!("{indent}{}", device.name().unwrap_or_default()),
            device.function.address(),
            kind_cell(device),
            &ports_cell(device, |port| port.link().map(Link::name)),
            &ports_cell(device, Port::gigabits),
            &ports_cell(device, Port::state),
            &ports_cell(device, |port| port.gid_index().into()),
            &joined(device.function.numa().known(), ""),
            &abridged(device.interfaces().or_empty(), 2),
            &abridged(device.nodes().map(|node| &node.name), 5),
            &status,
        ];
        table.row(&cells, colour);
    }
    table.drop_if_empty("GID");
    table
}

pub(crate) fn status_cell(device: &Device) -> (String, Colour) {
    let status = device.status();
    let first_state = device
        .ports()
        .or_empty()
        .first()
        .and_then(|port| port.state().known());
    match (status, first_state) {
        (Status::Usable, Some(state)) if !device.has_active_port() => {
            (format!("PORT {}", state.to_uppercase()), Colour::Red)
        }
        (Status::Usable, _) => (status.name().to_owned(), Colour::Green),
        (Status::Held | Status::Denied, _) => (status.name().to_owned(), Colour::Yellow),
        (Status::Broken(_), _) => (status.to_string(), Colour::Red),
    }
}

pub(crate) fn kind_cell(device: &Device) -> &'static str {
    device.function.kind().known().map_or("", Kind::name)
}

/// Each value is shown once, because a switchdev function has dozens of ports.
fn ports_cell<'a, T: ToString>(
    device: &'a Device,
    fact_of: impl Fn(&'a Port) -> Fact<T>,
) -> String {
    let mut seen = HashSet::new();
    let mut values = Vec::new();
    for port in device.ports().or_empty() {
        if let Fact::Known(value) = fact_of(port)
            && seen.insert(value.to_string())
        {
            values.push(value.to_string());
        }
    }
    abridged(&values, 2)
}

/// `a,b,+3`.
fn abridged<'a>(names: impl IntoIterator<Item = &'a String>, most: usize) -> String {
    let mut names = names.into_iter();
    let shown = joined(names.by_ref().take(most), ",");
    match names.count() {
        0 => shown,
        more => format!("{shown},+{more}"),
    }
}

#[derive(Serialize)]
struct ListJson<'a> {
    devices: Vec<DeviceJson<'a>>,
}

#[derive(Serialize)]
struct DeviceJson<'a> {
    index: usize,
    name: Option<&'a str>,
    pci: Option<String>,
    usable: bool,
    status: &'static str,
    reason: Option<String>,
    address: &'a str,
    kind: Option<&'static str>,
    pf: Option<String>,
    vendor: Option<String>,
    driver: Option<&'a str>,
    numa: Option<u32>,
    guid: Option<String>,
    #[serde(flatten)]
    first_port: PortFacts<'a>,
    ports: Vec<PortJson<'a>>,
    interfaces: &'a [String],
    nodes: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    nvswitch_management: bool,
}

#[derive(Serialize)]
struct PortJson<'a> {
    port: u32,
    #[serde(flatten)]
    facts: PortFacts<'a>,
}

#[derive(Default, Serialize)]
struct PortFacts<'a> {
    link: Option<&'static str>,
    rate: Option<f64>,
    state: Option<&'a str>,
    gid_index: Option<u32>,
}

impl<'a> DeviceJson<'a> {
    fn of(device: &'a Device, host: &Host) -> Self {
        let function = &device.function;
        let ports = device.ports().or_empty();
        Self {
            index: device.index,
            name: device.name(),
            pci: function.pci().map(|address| address.to_string()),
            usable: device.is_usable(),
            status: device.status().name(),
            reason: (!device.is_usable()).then(|| device.status().to_string()),
            address: function.address(),
            kind: function.kind().known().map(Kind::name),
            pf: function.carved_from().map(|address| address.to_string()),
            vendor: function
                .vendor()
                .known()
                .map(|vendor| format!("{vendor:04x}")),
            driver: function.driver().known(),
            numa: function.numa().known(),
            guid: device.guid().known().map(|guid| guid.to_string()),
            first_port: ports.first().map(PortFacts::of).unwrap_or_default(),
            ports: ports
                .iter()
                .map(|port| PortJson {
                    port: port.number,
                    facts: PortFacts::of(port),
                })
                .collect(),
            interfaces: device.interfaces().or_empty(),
            nodes: device.nodes().map(Node::path).collect(),
            nvswitch_management: host.manages_nvswitches(device),
        }
    }
}

impl<'a> PortFacts<'a> {
    fn of(port: &'a Port) -> Self {
        Self {
            link: port.link().known().map(Link::name),
            rate: port.gigabits().known(),
            state: port.state().known(),
            gid_index: port.gid_index(),
        }
    }
}
