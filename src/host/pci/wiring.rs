//! How a PCI function is connected, and what lies in the way of its traffic to a peer. A start reads
//! none of this unless it asks for `gpudirect`.

use std::fmt;

use crate::host::fact::Lazy;

#[derive(Clone, Debug, Default)]
pub(crate) struct Wiring {
    pub link: Lazy<PcieLink>,
    pub best_link: Lazy<PcieLink>,
    pub iommu_group: Lazy<u32>,
    pub acs: Lazy<u16>,
    pub has_ats: Lazy<bool>,
    pub has_nvswitch_mark: Lazy<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct PcieLink {
    /// In GT/s.
    pub speed: f32,
    pub lanes: u8,
}

impl PcieLink {
    /// `None` for what a VF or an empty slot reads.
    pub(crate) fn parse(speed: &str, lanes: &str) -> Option<Self> {
        let speed = speed
            .split(' ')
            .next()?
            .parse()
            .ok()
            .filter(|it: &f32| it.is_normal() && *it > 0.0)?;
        let lanes = lanes.parse().ok().filter(|it| (1..=32).contains(it))?;
        Some(Self { speed, lanes })
    }
}

impl fmt::Display for PcieLink {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} GT/s x{}", self.speed, self.lanes)
    }
}
