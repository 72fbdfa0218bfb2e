//! The GPUs as a table and as JSON, whose fields are a promise: see `docs/reference.md`.

use anyhow::Result;
use serde_json::json;

use super::Neighbours;
use crate::admin::table::{Colour, Table};
use crate::host::Device;
use crate::output;
use crate::phrase::{first_few, joined};
use crate::selection::Tie;

pub(crate) fn table(rows: &[Neighbours]) -> Table {
    let mut table = Table::new(&["GPU", "ADDRESS", "NUMA", "NEAREST", "WHY"]);
    for (index, row) in rows.iter().enumerate() {
        let colour = match row.tie {
            Tie::TopologyFile | Tie::Switch => Colour::Green,
            Tie::RootComplex | Tie::NumaNode => Colour::Plain,
            Tie::Nothing => Colour::Yellow,
        };
        let dead_cards = row
            .dead_cards
            .iter()
            .map(|card| format!("{} (no driver)", card.address()));
        let cells: [&str; 5] = [
            &index.to_string(),
            &row.gpu.address.to_string(),
            &joined(row.gpu.function.numa().known(), ""),
            &first_few(
                row.devices
                    .iter()
                    .copied()
                    .map(name_and_status)
                    .chain(dead_cards),
                8,
            ),
            row.why(),
        ];
        table.row(&cells, colour);
    }
    table
}

fn name_and_status(device: &Device) -> String {
    let name = device.name().unwrap_or(device.verbs_name());
    if device.is_usable() {
        name.to_owned()
    } else {
        format!("{name} ({})", device.status().name())
    }
}

pub(crate) fn json(rows: &[Neighbours]) -> Result<String> {
    let mut gpus = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        let mut devices = Vec::new();
        for device in &row.devices {
            devices.push(json!({
                "name": device.name(),
                "address": device.function.address(),
                "status": device.status().name(),
            }));
        }
        for card in &row.dead_cards {
            devices.push(json!({ "name": null, "address": card.address(), "status": "broken" }));
        }
        gpus.push(json!({
            "index": index,
            "address": row.gpu.address.to_string(),
            "maker": row.gpu.maker.name(),
            "numa": row.gpu.function.numa().known(),
            "devices": devices,
            "why": row.why(),
        }));
    }
    output::json(&json!({ "gpus": gpus }))
}
