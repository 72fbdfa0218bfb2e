//! A host as it would be if no pod held a device, for node labels that must not come and go.

use crate::host::{Device, Fact, Host, Identity, Listing};

impl Host {
    /// A copy with nothing in it that changes when a pod takes a VF.
    pub(crate) fn without_pods(&self) -> Self {
        let mut devices = Vec::new();
        for (device, pf) in self.devices_with_their_pfs() {
            devices.push(as_if_not_held(device, pf));
        }
        Self {
            devices,
            ..self.clone()
        }
    }
}

/// A held device counts as usable. A VF, held or not, shows only what it shares with its PF.
fn as_if_not_held(device: &Device, pf: Option<&Device>) -> Device {
    let mut steady = device.clone();
    if device.identity().listing == Listing::NotListed {
        steady.identity = Box::new(Identity {
            verbs: device.verbs().clone(),
            listing: Listing::Listed,
            is_denied: false,
        })
        .into();
        steady.ports = Fact::Absent.into();
        steady.guid = Fact::Absent.into();
    }
    if device.function.carved_from().is_some() {
        let uplink = pf.and_then(|pf| pf.ports().or_empty().first());
        steady.ports = Fact::Known(Vec::from_iter(uplink.cloned())).into();
        steady.guid = Fact::Absent.into();
        steady.interfaces = Fact::Absent.into();
    }
    steady
}
