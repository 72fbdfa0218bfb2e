//! Reading a device's `Details`.

use super::attributes::Device;
use super::class::Class;
use super::details::{Details, FULL_MEMBER, SET_UP};
use crate::host::net::Link;

impl Device {
    pub(crate) fn details(&self) -> &Details {
        self.details.get_or_init(|| Box::new(self.read_details()))
    }

    fn read_details(&self) -> Details {
        let (sys, function) = (self.source().namespaced_sys(), self.function.path());
        let text = |path: String| {
            sys.read(&path)
                .ok()
                .map(|it| it.trim().to_owned())
                .filter(|it| !it.is_empty())
        };
        let own = |name: &str| text(format!("{}/{name}", self.directory()?));
        let port = self.ports().or_empty().first();
        let of_interface = |name: &str| match self.interfaces().or_empty() {
            [_] if self.function.is_parentless() || !port.is_some_and(|it| it.is_roce()) => None,
            [only] => text(format!("devices/{function}/net/{only}/{name}")),
            _ => None,
        };
        let infiniband = port.filter(|it| it.link().known() == Some(Link::InfiniBand));
        let pkey = infiniband.and_then(|port| port.pkey_at(0));
        Details {
            firmware: own("fw_ver"),
            board: own("board_id"),
            abi: text(Class::Verbs.entry(&self.function, self.verbs_name()) + "/abi_version")
                .and_then(|it| it.parse().ok()),
            mtu: of_interface("mtu").and_then(|it| it.parse().ok()),
            is_set_up: of_interface("flags")
                .and_then(|it| u32::from_str_radix(it.strip_prefix("0x")?, 16).ok())
                .map(|flags| flags & SET_UP != 0),
            pkey,
            full_pkey: infiniband
                .filter(|_| pkey.is_some_and(|it| it < FULL_MEMBER))
                .and_then(|port| port.pkey_at(port.full_pkey_index()?)),
            p2p: text(format!("devices/{function}/p2p")),
        }
    }
}
