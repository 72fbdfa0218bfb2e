//! PCIe links that run below what both of their ends can do.

use crate::admin::doctor::check::Check;
use crate::admin::doctor::finding::Finding;
use crate::host::{Device, Host, Kind, PcieLink};

/// A VF shows no link, and shares its PF's.
pub(super) fn degraded_links(host: &Host, nics: &[&Device]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for device in nics.iter().filter(|device| device.function.is(Kind::Pf)) {
        // Each link joins a port to its child. The step from there to the next port is inside a switch.
        for [above, below] in device.function.way_from_root().as_chunks::<2>().0 {
            let (above, below) = (host.function_at(above), host.function_at(below));
            let (Some(now), Some(upper), Some(lower)) = (
                below.link().known(),
                above.best_link().known(),
                below.best_link().known(),
            ) else {
                continue;
            };
            let best = PcieLink {
                speed: upper.speed.min(lower.speed),
                lanes: upper.lanes.min(lower.lanes),
            };
            if now.speed < best.speed || now.lanes < best.lanes {
                let finding = Check::PcieLink.finding(
                    format!(
                        "the PCIe link from {} to {} runs at {now}, and both ends can do {best}",
                        above.address(),
                        below.address()
                    ),
                    "reseat the card or its riser, and check the slot's settings in the firmware",
                );
                findings.push(finding.about(device));
            }
        }
    }
    findings
}
