//! A list of GPUs, as `NVIDIA_VISIBLE_DEVICES` and `--gpus` write it.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};

use crate::host::{Fact, Gpu, Host, PciAddress};
use crate::input_limits;
use crate::phrase::{counted, quote};
use crate::selection::is_quote;

/// An index counts `gpus`, from 0.
pub(crate) fn parse(list: &str, gpus: &[&Gpu]) -> Result<BTreeSet<PciAddress>> {
    ensure!(
        list.len() <= input_limits::SELECTION,
        "it is longer than the limit of {} KiB",
        input_limits::SELECTION / 1024
    );
    let mut addresses = BTreeSet::new();
    for item in items(list) {
        ensure!(
            !is_mig_uuid(&item),
            "no file says which GPU a MIG device's UUID belongs to"
        );
        let named = named_by(&item, gpus)?;
        addresses.extend(named.iter().map(|gpu| gpu.address));
    }
    Ok(addresses)
}

/// A snapshot of version 1 does not say which functions are GPUs, so there any address will do.
pub(crate) fn unmarked_functions(list: &str, host: &Host) -> Option<BTreeSet<PciAddress>> {
    let mut addresses = BTreeSet::new();
    for item in items(list) {
        let function = host.pci_function(PciAddress::parse(&item)?)?;
        addresses.insert(
            function
                .pci()
                .filter(|_| function.vendor() == Fact::Absent)?,
        );
    }
    Some(addresses)
}

pub(crate) fn is_none(list: &str) -> bool {
    matches!(&items(list)[..], [only] if only == "none" || only == "void")
}

pub(crate) fn has_mig_uuid(list: &str) -> bool {
    items(list).iter().any(|item| is_mig_uuid(item))
}

/// How many items the list has, if any is a MIG device.
pub(crate) fn count_slices(list: &str) -> usize {
    let items = items(list);
    let is_slice = |item: &String| {
        item.starts_with("mig-") || (item.contains(':') && PciAddress::parse(item).is_none())
    };
    if items.iter().any(is_slice) {
        items.len()
    } else {
        0
    }
}

/// In lower case, and without CDI's `nvidia.com/gpu=` or Docker's `device=`.
fn items(list: &str) -> Vec<String> {
    let words = list.split(|c: char| matches!(c, ',' | ';') || c.is_whitespace() || is_quote(c));
    let names = words.filter_map(|word| word.rsplit('=').next());
    let names = names.filter(|name| !name.is_empty());
    names.map(str::to_ascii_lowercase).collect()
}

/// The older form, `MIG-GPU-uuid/1/0`, names its GPU.
fn is_mig_uuid(item: &str) -> bool {
    item.starts_with("mig-") && !item.starts_with("mig-gpu-")
}

fn named_by<'a>(item: &str, gpus: &[&'a Gpu]) -> Result<Vec<&'a Gpu>> {
    let named = match item {
        "all" => return Ok(gpus.to_vec()),
        "none" | "void" => return Ok(Vec::new()),
        _ => match PciAddress::parse(item) {
            Some(address) => gpus
                .iter()
                .find(|gpu| gpu.address == address)
                .map(|gpu| vec![*gpu]),
            None if item.contains("gpu-") => with_uuid(item, gpus).map(|gpu| vec![gpu]),
            None => at_indices(item, gpus),
        },
    };
    named.with_context(|| {
        format!(
            "{} is no index, PCI address or UUID of the {} here; `rdma-hook topology` lists them",
            quote(item),
            counted(gpus.len(), "GPU")
        )
    })
}

/// NVIDIA's tools take the start of a UUID too.
fn with_uuid<'a>(item: &str, gpus: &[&'a Gpu]) -> Option<&'a Gpu> {
    let start = item.trim_start_matches("mig-").split('/').next()?;
    gpus.iter().copied().find(|gpu| {
        let uuid = gpu.information().and_then(|it| it.uuid.as_ref());
        uuid.is_some_and(|uuid| uuid.to_ascii_lowercase().starts_with(start))
    })
}

/// `2`, `2-3`, or `2:1` for a MIG device of GPU 2.
fn at_indices<'a>(item: &str, gpus: &[&'a Gpu]) -> Option<Vec<&'a Gpu>> {
    let (indices, mig) = item.split_once(':').unwrap_or((item, "0"));
    mig.parse::<u32>().ok()?;
    let (first, last) = indices.split_once('-').unwrap_or((indices, indices));
    let named = gpus.get(first.parse().ok()?..=last.parse().ok()?)?;
    (!named.is_empty()).then(|| named.to_vec())
}
