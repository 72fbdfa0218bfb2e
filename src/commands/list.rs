//! `list`.

use anyhow::Result;

use crate::cli::Report;
use crate::output;
use crate::render::list;

pub fn run(args: &Report) -> Result<()> {
    let inventory = super::full_inventory(args.snapshot.as_deref())?;
    if args.json {
        return output::print(list::json(&inventory)?);
    }
    if inventory.lacks_uverbs_module() {
        log::warn!(
            "no device can be used: the kernel module ib_uverbs is not loaded (modprobe ib_uverbs)"
        );
    } else if inventory.devices.is_empty() {
        log::info!("this host has no RDMA device; `rdma-hook try` replays one that has");
    }
    output::print(list::table(&inventory, super::wants_colour()))
}
