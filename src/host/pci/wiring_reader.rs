//! Reading a function's `Wiring`.

use super::function::Function;
use super::wiring::{PcieLink, Wiring};
use super::{config_space, vpd};
use crate::host::fact::Fact;

impl Function {
    /// What its link runs at now.
    pub(crate) fn link(&self) -> Fact<PcieLink> {
        self.wiring()
            .link
            .get(|| self.read_link("current"))
            .copied()
    }

    /// What its own end of the link can do.
    pub(crate) fn best_link(&self) -> Fact<PcieLink> {
        self.wiring()
            .best_link
            .get(|| self.read_link("max"))
            .copied()
    }

    pub(crate) fn iommu_group(&self) -> Fact<u32> {
        let read = || {
            self.read_linked_name("iommu_group")
                .filter_map(|name| name.parse().ok())
        };
        self.wiring().iommu_group.get(read).copied()
    }

    /// The control word of its Access Control Services. Only root can read that.
    pub(crate) fn acs(&self) -> Fact<u16> {
        self.wiring()
            .acs
            .get(|| self.read_control_word(config_space::ACS))
            .copied()
    }

    /// Whether its Address Translation Services are on. Only root can read that.
    pub(crate) fn has_ats(&self) -> Fact<bool> {
        let if_enabled = |word: u16| (word & config_space::ATS_ENABLED != 0).then_some(true);
        let read = || {
            self.read_control_word(config_space::ATS)
                .filter_map(if_enabled)
        };
        self.wiring().has_ats.get(read).copied()
    }

    /// Whether its vital product data says that it manages NVSwitches. Only root can read that.
    pub(crate) fn has_nvswitch_mark(&self) -> Fact<bool> {
        let read = || {
            self.read_binary("vpd")
                .filter_map(|data| vpd::has_nvswitch_mark(&data).then_some(true))
        };
        self.wiring().has_nvswitch_mark.get(read).copied()
    }

    fn wiring(&self) -> &Wiring {
        self.wiring.get_or_init(Box::default)
    }

    fn read_link(&self, which: &str) -> Fact<PcieLink> {
        let [speed, lanes] =
            ["speed", "width"].map(|name| self.read(&format!("{which}_link_{name}")).known());
        speed
            .zip(lanes)
            .and_then(|(speed, lanes)| PcieLink::parse(&speed, &lanes))
            .into()
    }

    fn read_control_word(&self, capability: u16) -> Fact<u16> {
        let config = self.read_binary("config");
        config.and_then(|config| config_space::control_word(&config, capability))
    }
}
