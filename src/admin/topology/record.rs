//! Writing the topology file.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Neighbours;
use crate::host::{PciAddress, TOPOLOGY_VERSION};
use crate::phrase::{first_few, joined, printable};
use crate::{input_limits, output};

const HEADER: &str = "\
# The RDMA devices of each GPU, for near=. Written by `rdma-hook topology`; you may correct it.
# A device is its PCI address, which stands for its VFs too, or its RDMA name.
# A GPU that is not listed gets the devices that are nearest in the PCI tree.
";

/// A file that is in the way may hold corrections, so it is kept beside the new one.
pub(crate) fn write(
    path: &Path,
    rows: &[Neighbours],
    guessed: &[PciAddress],
    nvswitch_management: &BTreeSet<PciAddress>,
) -> Result<()> {
    let text = start(nvswitch_management) + &gpus(rows, guessed);
    if path.is_file() {
        let earlier = input_limits::read_file(path, input_limits::INSTALLED_FILE)?;
        if !earlier.is_empty() && earlier != text.as_bytes() {
            let kept = free_name_beside(path);
            output::replace(&kept, &earlier, None)?;
            log::info!("kept the earlier file as {}", kept.display());
        }
    }
    output::print_or_write(Some(path), &text)
}

/// `FILE.old`, or if that is taken `FILE.old.1` and so on.
fn free_name_beside(path: &Path) -> PathBuf {
    let first = path.with_added_extension("old");
    let mut kept = first.clone();
    for number in 1_u64.. {
        if kept.symlink_metadata().is_err() {
            break;
        }
        kept = first.with_added_extension(number.to_string());
    }
    kept
}

/// Without such functions the file has version 1, which an older hook reads too.
fn start(nvswitch_management: &BTreeSet<PciAddress>) -> String {
    if nvswitch_management.is_empty() {
        return format!("{HEADER}version = 1\n");
    }
    let addresses = joined(
        nvswitch_management.iter().map(|it| format!("\"{it}\"")),
        ", ",
    );
    format!(
        "{HEADER}version = {TOPOLOGY_VERSION}\n\n# These reach no other node, so only a name selects one.\nnvswitch_management = [{addresses}]\n"
    )
}

/// A guess is written as a comment, or it would pass for a fact from then on.
fn gpus(rows: &[Neighbours], guessed: &[PciAddress]) -> String {
    let mut text = "\n[gpus]\n".to_owned();
    for (index, row) in rows.iter().enumerate() {
        if row.devices.is_empty() && row.dead_cards.is_empty() {
            continue;
        }
        let names = first_few(
            row.devices
                .iter()
                .filter_map(|device| device.name())
                .chain(row.dead_cards.iter().map(|_| "a card without a driver")),
            8,
        );
        let addresses = addresses_of(row).into_iter().map(|it| format!("\"{it}\""));
        if guessed.contains(&row.gpu.address) {
            text += "# ";
        }
        text += &format!(
            "\"{}\" = [{}]  # GPU {index}: {} ({})\n",
            row.gpu.address,
            joined(addresses, ", "),
            printable(&names),
            row.why()
        );
    }
    text
}

/// VFs come and go, so their PF is recorded in their place.
fn addresses_of(row: &Neighbours) -> BTreeSet<PciAddress> {
    let functions = row.devices.iter().map(|device| &device.function);
    functions
        .chain(row.dead_cards.iter().copied())
        .filter_map(|it| it.carved_from().or(it.pci()))
        .collect()
}
