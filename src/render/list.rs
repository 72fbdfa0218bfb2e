//! The inventory, for `list`. `docs/commands.md` documents the JSON; its fields are a promise.

use anyhow::Result;
use serde::Serialize;

use super::table::{Colour, Table};
use crate::model::{Device, Inventory, Link, Node, Port, Status};
use crate::phrase::joined;

pub fn table(inventory: &Inventory, in_colour: bool) -> String {
    let headings = [
        "INDEX",
        "NAME",
        "ADDRESS",
        "KIND",
        "LINK",
        "GB/S",
        "STATE",
        "NUMA",
        "INTERFACE",
        "NODES",
        "STATUS",
    ];
    let mut table = Table::new(&headings);
    let mut rows: Vec<_> = inventory
        .devices
        .iter()
        .enumerate()
        .zip(inventory.pf_indices())
        .collect();
    rows.sort_unstable_by_key(|&((index, _), pf)| (pf.unwrap_or(index), pf.is_some(), index));
    for ((index, device), pf) in rows {
        let (status, colour) = status_cell(device);
        let cells = [
            index.to_string(),
            format!("{}{}", if pf.is_some() { "  " } else { "" }, device.name()),
            device.function.address().to_owned(),
            device.function.kind().name().to_owned(),
            of_ports(device, |port| port.link.map(|link| link.name().to_owned())),
            of_ports(device, |port| port.gigabits().map(|rate| rate.to_string())),
            of_ports(device, |port| port.state.clone()),
            device
                .function
                .numa
                .map(|node| node.to_string())
                .unwrap_or_default(),
            abridged(device.function.interfaces.iter().map(String::as_str), 2),
            abridged(device.nodes().map(|node| node.name.as_str()), 5),
            status,
        ];
        table.row(cells, colour);
    }
    table.render(in_colour)
}

pub fn status_cell(device: &Device) -> (String, Colour) {
    match device.status() {
        status @ Status::Usable => (status.name().to_owned(), Colour::Green),
        status @ Status::Held => (status.name().to_owned(), Colour::Yellow),
        status @ Status::Broken(_) => (status.to_string(), Colour::Red),
    }
}

/// Each value once: a switchdev function has dozens of ports.
fn of_ports(device: &Device, value: impl Fn(&Port) -> Option<String>) -> String {
    let mut seen = std::collections::BTreeSet::new();
    let values: Vec<_> = device
        .ports
        .iter()
        .filter_map(value)
        .filter(|value| seen.insert(value.clone()))
        .collect();
    abridged(values.iter().map(String::as_str), 2)
}

fn abridged<'a>(mut names: impl Iterator<Item = &'a str>, most: usize) -> String {
    let shown = joined(names.by_ref().take(most), ",");
    match names.count() {
        0 => shown,
        more => format!("{shown},+{more}"),
    }
}

pub fn json(inventory: &Inventory) -> Result<String> {
    #[derive(Serialize)]
    struct List<'a> {
        devices: Vec<Entry<'a>>,
    }
    super::json(&List {
        devices: inventory
            .devices
            .iter()
            .enumerate()
            .map(Entry::of)
            .collect(),
    })
}

#[derive(Serialize)]
struct Entry<'a> {
    index: usize,
    name: Option<&'a str>,
    pci: Option<String>,
    usable: bool,
    status: &'static str,
    reason: Option<String>,
    address: &'a str,
    kind: &'static str,
    pf: Option<String>,
    vendor: Option<String>,
    driver: Option<&'a str>,
    numa: Option<u32>,
    guid: Option<String>,
    #[serde(flatten)]
    first_port: PortFacts<'a>,
    ports: Vec<PortEntry<'a>>,
    interfaces: &'a [String],
    nodes: Vec<String>,
}

#[derive(Default, Serialize)]
struct PortFacts<'a> {
    link: Option<&'static str>,
    rate: Option<f64>,
    state: Option<&'a str>,
}

#[derive(Serialize)]
struct PortEntry<'a> {
    port: u32,
    #[serde(flatten)]
    facts: PortFacts<'a>,
}

impl<'a> Entry<'a> {
    fn of((index, device): (usize, &'a Device)) -> Self {
        let function = &device.function;
        let facts = |port: &'a Port| PortFacts {
            link: port.link.map(Link::name),
            rate: port.gigabits(),
            state: port.state.as_deref(),
        };
        Self {
            index,
            name: Some(device.name()).filter(|name| !name.is_empty()),
            pci: function.pci().map(|address| address.to_string()),
            usable: device.is_usable(),
            status: device.status().name(),
            reason: (!device.is_usable()).then(|| device.status().to_string()),
            address: function.address(),
            kind: function.kind().name(),
            pf: function.carved_from().map(|address| address.to_string()),
            vendor: function.vendor.map(|vendor| format!("{vendor:04x}")),
            driver: function.driver.as_deref(),
            numa: function.numa,
            guid: device.guid.map(|guid| guid.to_string()),
            first_port: device.ports.first().map(facts).unwrap_or_default(),
            ports: device
                .ports
                .iter()
                .map(|port| PortEntry {
                    port: port.number,
                    facts: facts(port),
                })
                .collect(),
            interfaces: &function.interfaces,
            nodes: device.nodes().map(Node::path).collect(),
        }
    }
}
