//! Which of libibverbs's providers drives a device.

use crate::host::{Device, Port};

/// The provider's name, as in `libmlx5-rdmav34.so`. `None` for a driver that is not known here.
pub(crate) fn provider_of(device: &Device) -> Option<&'static str> {
    if device.function.is_parentless() {
        let is_iwarp = device.ports().or_empty().iter().any(Port::is_iwarp);
        return Some(if is_iwarp { "siw" } else { "rxe" });
    }
    Some(match device.function.driver().known()? {
        "mlx5_core" => "mlx5",
        "mlx4_core" => "mlx4",
        "efa" => "efa",
        "ice" | "i40e" | "iavf" | "idpf" => "irdma",
        "bnxt_en" => "bnxt_re",
        "cxgb4" => "cxgb4",
        "erdma" => "erdma",
        "hfi1" => "hfi1verbs",
        "hns3" => "hns",
        "ionic" => "ionic",
        "mana" => "mana",
        "qede" => "qedr",
        "vmw_pvrdma" => "vmw_pvrdma",
        _ => return None,
    })
}
