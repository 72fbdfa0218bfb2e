//! NCCL's topology file, with which a cloud tells its guests of the switches that they cannot see.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use roxmltree::{Document, Node, ParsingOptions};

use crate::host::{Host, Pairs, Partner, PciAddress};
use crate::input_limits;
use crate::phrase::first_few;

pub(crate) fn pairs(path: &Path, host: &Host) -> Result<Pairs> {
    let bytes = input_limits::read_file(path, input_limits::NCCL_FILE)?;
    let options = ParsingOptions {
        nodes_limit: input_limits::NCCL_NODES,
        ..ParsingOptions::default()
    };
    let shown = path.display();
    let document =
        Document::parse_with_options(input_limits::text(&bytes, path)?.trim_start(), options)
            .with_context(|| {
                format!(
                    "{shown} is no XML, or has more than the limit of {} nodes",
                    input_limits::NCCL_NODES
                )
            })?;

    let nics: HashSet<_> = host
        .devices()
        .iter()
        .filter_map(|it| it.function.pci())
        .collect();
    let mut pairs = Pairs::default();
    let mut left_out = Vec::new();
    for gpu in host.gpus() {
        let element = document
            .descendants()
            .find(|it| address_of(it) == Some(gpu.address));
        let partners = element.map(|it| nics_beside(it, &nics)).unwrap_or_default();
        if partners.is_empty() {
            left_out.push(gpu.address);
        } else {
            pairs.insert(gpu.address, partners)?;
        }
    }
    ensure!(
        !pairs.0.is_empty(),
        "{shown} groups none of this host's GPUs with one of its RDMA devices; use the file for \
         this kind of machine"
    );
    if !left_out.is_empty() {
        log::warn!(
            "{shown} gives no RDMA device of this host to {}",
            first_few(left_out, 4)
        );
    }
    Ok(pairs)
}

/// Those of `nics` in the innermost switch that holds the GPU and any of them.
fn nics_beside(gpu: Node, nics: &HashSet<PciAddress>) -> Vec<Partner> {
    let is_nic = |node: &Node| address_of(node).is_some_and(|it| nics.contains(&it));
    let mut switches = gpu.ancestors().filter(|node| node.has_tag_name("pci"));
    let Some(mut switch) = switches.find(|it| it.descendants().any(|node| is_nic(&node))) else {
        return Vec::new();
    };
    while is_broadcoms(&switch)
        && let Some(outer) = switches.next().filter(is_broadcoms)
    {
        switch = outer;
    }
    let found = switch.descendants().filter(is_nic);
    found
        .filter_map(|node| address_of(&node))
        .map(Partner::Address)
        .collect()
}

fn address_of(node: &Node) -> Option<PciAddress> {
    PciAddress::parse(node.attribute("busid")?.trim())
}

fn is_broadcoms(switch: &Node) -> bool {
    switch.attribute("vendor") == Some("0x1000")
}
