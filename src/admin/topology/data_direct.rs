//! On GB200 and GB300 a GPU shares its switch with a Data Direct function, which belongs to a NIC
//! elsewhere. The pairs cross, so only the chips' ids tell which.

use anyhow::{Result, bail};

use crate::host::{Fact, Function, Gpu, Host, Kind, Pairs, Partner};
use crate::selection::Ruler;

/// The GPUs that share a switch with such a function, each with the nearest ones.
pub(crate) fn gpus_with_one(host: &Host) -> Vec<(&Gpu, Vec<&Function>)> {
    let mut gpus = Vec::new();
    for gpu in host.gpus() {
        let nearest = Ruler::new(host, &gpu.function, &[]).data_direct_functions();
        if !nearest.is_empty() {
            gpus.push((gpu, nearest));
        }
    }
    gpus
}

pub(crate) fn pairs(host: &Host, gpus: &[(&Gpu, Vec<&Function>)]) -> Result<Pairs> {
    let mut pairs = Pairs::default();
    for (gpu, functions) in gpus {
        let mut partners = Vec::new();
        for function in functions {
            partners.extend(nics_of(host, function)?);
        }
        if partners.is_empty() {
            log::warn!(
                "no RDMA device belongs to the Data Direct function of the GPU {}",
                gpu.address
            );
        } else {
            pairs.insert(gpu.address, partners)?;
        }
    }
    Ok(pairs)
}

/// A VF has no vital product data, and follows its PF.
fn nics_of(host: &Host, data_direct: &Function) -> Result<Vec<Partner>> {
    let Fact::Known(id) = data_direct.chip_id() else {
        bail!(
            "cannot pair the Data Direct function {} with its NIC, since its vital product data \
             cannot be read; run this as root",
            data_direct.address()
        );
    };
    let mut nics = Vec::new();
    for device in host.devices().iter().filter(|device| device.is_mellanox()) {
        let function = &device.function;
        if function.is(Kind::Pf) && function.chip_id() == Fact::Known(id) {
            nics.extend(function.pci().map(Partner::Address));
        }
    }
    Ok(nics)
}
